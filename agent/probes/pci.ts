import { isPresent, unique } from '../../shared/collections.ts';
import type { PciDevice } from '../../shared/facts/pci.ts';
import { acsRedirectsIn } from '../../shared/formats/pci-config.ts';
import { pciPathOf } from '../../shared/pci.ts';
import { numberIn, type Probe, type Reader } from './probe.ts';

const DEVICES = '/sys/bus/pci/devices';
const NVIDIA = '0x10de';

export const probePci: Probe<'pci'> = async (reader) => {
  const { value: addresses, error } = await reader.host.files.list(DEVICES);
  if (error) return { error };
  const devices = await Promise.all(addresses.map((address) => readDevice(reader, address)));
  const bridges = unique(devices.flatMap((device) => device?.path.slice(1, -1) ?? []));
  const acs = await Promise.all(
    bridges.map(async (bridge) => {
      const redirects = acsRedirectsIn((await reader.host.files.read(`${DEVICES}/${bridge}/config`)).value);
      reader.keep(`${DEVICES}/${bridge}/config: ACS redirect ${redirects ?? 'unknown'}\n`);
      return [bridge, redirects] as const;
    }),
  );
  return { value: { devices: devices.filter(isPresent), acsRedirects: Object.fromEntries(acs) } };
};

async function readDevice(reader: Reader, address: string): Promise<PciDevice | null> {
  const folder = `${DEVICES}/${address}`;
  const role = await roleOf(reader, folder);
  if (!role) return null;
  // A virtual function reports a width of 0 and an unknown speed.
  const linkValue = async (file: string) => numberIn(await reader.text(`${folder}/${file}`)) || null;
  const [deviceId, numa, iommu, resolved, width, maxWidth, speedGTps, maxSpeedGTps] = await Promise.all([
    reader.text(`${folder}/device`),
    reader.text(`${folder}/numa_node`),
    reader.text(`${folder}/iommu_group/type`),
    reader.host.files.resolve(folder),
    linkValue('current_link_width'),
    linkValue('max_link_width'),
    linkValue('current_link_speed'),
    linkValue('max_link_speed'),
  ]);
  const numaNode = numberIn(numa);
  return {
    address,
    role,
    deviceId: deviceId?.replace(/^0x/, '') ?? null,
    path: pciPathOf(resolved.value ?? folder),
    numaNode: numaNode !== null && numaNode >= 0 ? Math.trunc(numaNode) : null,
    link: { width, maxWidth, speedGTps, maxSpeedGTps },
    iommu,
  };
}

async function roleOf(reader: Reader, folder: string): Promise<PciDevice['role'] | null> {
  const pciClass = (await reader.text(`${folder}/class`)) ?? '';
  if (/^0x(02|0c06)/.test(pciClass)) return 'network';
  const role = pciClass.startsWith('0x03') ? 'gpu' : pciClass.startsWith('0x0680') ? 'nvswitch' : null;
  return role && (await reader.text(`${folder}/vendor`)) === NVIDIA ? role : null;
}
