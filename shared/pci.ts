export const PCI_ADDRESS = /^[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$/;

/** The form that sysfs uses: nvidia-smi's 00000000:1B:00.0 becomes 0000:1b:00.0. */
export function normalisePciAddress(text: string): string | null {
  const address = text.trim().toLowerCase();
  return PCI_ADDRESS.test(address) ? address.replace(/^0+(?=[0-9a-f]{4,}:)/, '') : null;
}

/** The root complex, the bridges and the device itself, from a resolved sysfs path. */
export function pciPathOf(sysfsPath: string): string[] {
  return sysfsPath.split('/').filter((step) => /^pci[0-9a-f]{4,}:[0-9a-f]{2}$/.test(step) || PCI_ADDRESS.test(step));
}

export function byPciAddress(a: string, b: string): number {
  return a.length - b.length || (a < b ? -1 : Number(a > b));
}
