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
  const entries = await Promise.all(
    bridges.map(async (bridge) => {
      const redirects = acsRedirectsIn((await reader.host.files.read(`${DEVICES}/${bridge}/config`)).value);
      reader.keep(`${DEVICES}/${bridge}/config: ACS redirect ${redirects ?? 'unknown'}\n`);
      return [bridge, { acsRedirects: redirects, link: await readLink(reader, `${DEVICES}/${bridge}`) }] as const;
    }),
  );
  return { value: { devices: devices.filter(isPresent), bridges: Object.fromEntries(entries) } };
};

async function readDevice(reader: Reader, address: string): Promise<PciDevice | null> {
  const folder = `${DEVICES}/${address}`;
  const role = await roleOf(reader, folder);
  if (!role) return null;
  const [deviceId, numa, iommu, resolved, link] = await Promise.all([
    reader.text(`${folder}/device`),
    reader.text(`${folder}/numa_node`),
    reader.text(`${folder}/iommu_group/type`),
    reader.host.files.resolve(folder),
    readLink(reader, folder),
  ]);
  const numaNode = numberIn(numa);
  return {
    address,
    role,
    deviceId: deviceId?.replace(/^0x/, '') ?? null,
    path: pciPathOf(resolved.value ?? folder),
    numaNode: numaNode !== null && numaNode >= 0 ? Math.trunc(numaNode) : null,
    link,
    iommu,
  };
}

async function readLink(reader: Reader, folder: string): Promise<PciDevice['link']> {
  // A virtual function reports a width of 0 and an unknown speed.
  const value = async (file: string) => numberIn(await reader.text(`${folder}/${file}`)) || null;
  return {
    width: await value('current_link_width'),
    maxWidth: await value('max_link_width'),
    speedGTps: await value('current_link_speed'),
    maxSpeedGTps: await value('max_link_speed'),
  };
}

async function roleOf(reader: Reader, folder: string): Promise<PciDevice['role'] | null> {
  const pciClass = (await reader.text(`${folder}/class`)) ?? '';
  if (/^0x(02|0c06)/.test(pciClass)) return 'network';
  const role = pciClass.startsWith('0x03') ? 'gpu' : pciClass.startsWith('0x0680') ? 'nvswitch' : null;
  return role && (await reader.text(`${folder}/vendor`)) === NVIDIA ? role : null;
}
