import { isPresent } from '../../shared/collections.ts';
import type { PciDevice } from '../../shared/facts/pci.ts';
import { pciPathOf } from '../../shared/pci.ts';
import { numberIn, type Probe, type Reader } from './probe.ts';

const DEVICES = '/sys/bus/pci/devices';
const NVIDIA = '0x10de';

export const probePci: Probe<'pci'> = async (reader) => {
  const { value: addresses, error } = await reader.host.files.list(DEVICES);
  if (error) return { error };
  const devices = await Promise.all(addresses.map((address) => readDevice(reader, address)));
  return { value: { devices: devices.filter(isPresent) } };
};

async function readDevice(reader: Reader, address: string): Promise<PciDevice | null> {
  const folder = `${DEVICES}/${address}`;
  const role = await roleOf(reader, folder);
  if (!role) return null;
  const [deviceId, numa, resolved] = await Promise.all([
    reader.text(`${folder}/device`),
    reader.text(`${folder}/numa_node`),
    reader.host.files.resolve(folder),
  ]);
  const numaNode = numberIn(numa);
  return {
    address,
    role,
    deviceId: deviceId?.replace(/^0x/, '') ?? null,
    path: pciPathOf(resolved.value ?? folder),
    numaNode: numaNode !== null && numaNode >= 0 ? Math.trunc(numaNode) : null,
  };
}

async function roleOf(reader: Reader, folder: string): Promise<PciDevice['role'] | null> {
  const pciClass = (await reader.text(`${folder}/class`)) ?? '';
  if (/^0x(02|0c06)/.test(pciClass)) return 'network';
  const role = pciClass.startsWith('0x03') ? 'gpu' : pciClass.startsWith('0x0680') ? 'nvswitch' : null;
  return role && (await reader.text(`${folder}/vendor`)) === NVIDIA ? role : null;
}
