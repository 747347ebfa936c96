import type { PciDevice } from '../facts/pci.ts';
import type { Lspci } from '../facts/saved-tools.ts';
import { toNumber } from './scan.ts';

const DEVICE = /^((?:[0-9a-f]{4,8}:)?)([0-9a-f]{2}:[0-9a-f]{2}\.[0-7]) [\w /+-]{1,60}(?: \[[0-9a-f]{4}\])?: /m;

export const isLspci = (text: string): boolean => DEVICE.test(text);

function roleOf(title: string): PciDevice['role'] | null {
  if (/(?:3D|VGA compatible) controller.{0,8}: NVIDIA/.test(title)) return 'gpu';
  if (/ Bridge.{0,8}: NVIDIA/.test(title)) return 'nvswitch';
  return /(?:Ethernet|Infiniband) controller.{0,8}: Mellanox/i.test(title) ? 'network' : null;
}

function entryOf(block: string) {
  const [, domain, slot] = DEVICE.exec(block) ?? [];
  const title = block.slice(0, 300).split('\n')[0] ?? '';
  // A virtual function and an empty slot show a width of 0.
  const figure = (row: string, pattern: string) =>
    toNumber(new RegExp(`${row}:.{0,60}?${pattern}`).exec(block)?.[1]) || null;
  const [width, speed] = ['Width x(\\d+)', 'Speed ([\\d.]+)GT'];
  const acs = /ACSCtl:(.*)/.exec(block)?.[1];
  const secondary = /secondary=([0-9a-f]{2})/.exec(block)?.[1];
  return {
    address: `${domain || '0000:'}${slot}`,
    title,
    below: secondary && `${domain || '0000:'}${secondary}`,
    numaNode: toNumber(/NUMA node: (\d{1,4})/.exec(block)?.[1]),
    acsRedirects: acs === undefined ? null : /(?:Req|Cmplt)Redir\+/.test(acs),
    link: {
      width: figure('LnkSta', width),
      maxWidth: figure('LnkCap', width),
      speedGTps: figure('LnkSta', speed),
      maxSpeedGTps: figure('LnkCap', speed),
    },
  };
}

/** Reads `lspci -vvv` as the probe reads sysfs. Of a device that is listed twice, the longer entry counts. */
export function parseLspci(text: string): Lspci {
  const blocks = text.split(new RegExp(`(?=${DEVICE.source.replaceAll(/\((?!\?)/g, '(?:')})`, 'm')).filter(isLspci);
  const longestLast = blocks.sort((a, b) => a.length - b.length).map(entryOf);
  const entries = [...new Map(longestLast.map((entry) => [entry.address, entry])).values()].sort((a, b) =>
    a.address.localeCompare(b.address),
  );
  const above = new Map(entries.flatMap(({ below, address }) => (below ? [[below, address]] : [])));
  function pathTo(address: string): string[] {
    const path = [address];
    const busOf = (first = '') => first.slice(0, -5);
    for (let next = above.get(busOf(address)); next && !path.includes(next); next = above.get(busOf(next)))
      path.unshift(next);
    return [`pci${busOf(path[0])}`, ...path];
  }
  const own = entries.flatMap((entry) => {
    const role = roleOf(entry.title);
    return role ? { ...entry, role } : [];
  });
  return {
    devices: own.map(({ address, role, numaNode, link }) => ({
      address,
      role,
      deviceId: null,
      path: pathTo(address),
      numaNode,
      link,
      iommu: null,
    })),
    bridges: Object.fromEntries(
      entries.flatMap(({ below, address, acsRedirects, link }) => (below ? [[address, { acsRedirects, link }]] : [])),
    ),
    offBus: own.flatMap(({ address, title }) => (title.includes('(rev ff)') ? address : [])),
    virtual: entries.some(({ title }) => /Red Hat|QEMU|VMware|Microsoft|Amazon|Google|Virtual Function/.test(title)),
  };
}

export function summariseLspci({ devices, bridges }: Lspci) {
  const count = (wanted: PciDevice['role']) => devices.filter(({ role }) => role === wanted).length;
  return {
    gpus: count('gpu'),
    nvswitches: count('nvswitch'),
    adapters: count('network'),
    acsRedirect: Object.keys(bridges).filter((address) => bridges[address]?.acsRedirects),
  };
}
