import { isPresent, range } from '../../shared/collections.ts';
import type { RoceInterface } from '../../shared/facts/fabric.ts';
import type { RdmaPort } from '../../shared/facts/rdma.ts';
import { parseEthtoolStats } from '../../shared/formats/ethtool-stats.ts';
import { parseIbvDevinfo } from '../../shared/formats/ibv-devinfo.ts';
import { parseLldp } from '../../shared/formats/lldp.ts';
import { parseMlnxQos } from '../../shared/formats/mlnx-qos.ts';
import { parseMlxlink } from '../../shared/formats/mlxlink.ts';
import { oneLine } from '../../shared/text.ts';
import type { Probe, Reader } from './probe.ts';
import { unparsed } from './probe.ts';
import { probeRdma } from './rdma.ts';

const PRIORITIES = 8;

export async function activePortsOf(reader: Reader): Promise<RdmaPort[]> {
  return (await reader.resultOf(probeRdma)).value?.ports.filter(({ state }) => state === 'ACTIVE') ?? [];
}

/** For the RDMA MTU, which sysfs does not show. */
export const probeVerbs: Probe<'verbs'> = (reader) => reader.parse(parseIbvDevinfo, 'ibv_devinfo');

export const probeCables: Probe<'cables'> = async (reader) => {
  const ports = (await activePortsOf(reader)).filter(({ pciAddress, virtual }) => pciAddress && !virtual);
  const links = await Promise.all(
    ports.map((port) => reader.parse(parseMlxlink, 'mlxlink', '-d', port.pciAddress ?? '', '-c', '--json')),
  );
  const error = links.find((link) => link.error?.cause === 'missing')?.error;
  return error
    ? { error }
    : { value: { ports: ports.map(({ name }, i) => ({ port: name, link: links[i]?.value ?? null })) } };
};

export const probeRoce: Probe<'roce'> = async (reader) => {
  // The first GID is the port's own interface; later ones may be VLANs on top of it.
  const interfaces = (await activePortsOf(reader)).map(({ name, gids }) =>
    readRoceInterfaces(reader, name, gids?.[0]?.netdev),
  );
  return { value: { interfaces: (await Promise.all(interfaces)).flat() } };
};

export async function readRoceInterfaces(
  reader: Reader,
  port: string,
  netdev?: string | null,
): Promise<RoceInterface[]> {
  if (!netdev) return [];
  const members = (await reader.text(`/sys/class/net/${netdev}/bonding/slaves`))?.split(' ') ?? [netdev];
  return Promise.all(members.map((name) => readRoceInterface(reader, port, name)));
}

async function readRoceInterface(reader: Reader, port: string, name: string): Promise<RoceInterface> {
  const ecnOn = async (priority: number) => {
    const roles = await Promise.all(
      ['np', 'rp'].map((role) => reader.text(`/sys/class/net/${name}/ecn/roce_${role}/enable/${priority}`)),
    );
    return roles.every(isPresent) ? roles.every((enabled) => enabled === '1') : null;
  };
  const [qos, stats, ecn] = await Promise.all([
    reader.parse(parseMlnxQos, 'mlnx_qos', '-i', name),
    reader.parse(parseEthtoolStats, 'ethtool', '-S', name),
    Promise.all(range(PRIORITIES).map(ecnOn)),
  ]);
  const counters = Object.entries(stats.value?.counters ?? {}).filter(([counter]) =>
    /pause|discard|^rx_crc_errors|^tx_packets_phy$/.test(counter),
  );
  return {
    port,
    name,
    qos: qos.value ?? null,
    ecnPriorities: ecn.some(isPresent) ? range(PRIORITIES).filter((priority) => ecn[priority]) : null,
    counters: stats.value ? Object.fromEntries(counters) : null,
  };
}

/** sharp_hello asks the aggregation manager for a tree, and gives it back. */
export const probeSharp: Probe<'sharp'> = async (reader) => {
  const port = (await activePortsOf(reader))
    .filter(({ linkLayer }) => linkLayer === 'InfiniBand')
    .sort((a, b) => (b.rateGbps ?? 0) - (a.rateGbps ?? 0))[0];
  if (!port) return { value: { available: false, detail: 'no InfiniBand port is active' } };
  const { value, error } = await reader.run(['sharp_hello', '-d', port.name]);
  if (error) return { error };
  return { value: { available: value.exitCode === 0, detail: oneLine(value.stderr + value.stdout, 200) } };
};

/** Only where there is a RoCE port. lldpd has to be running already: it learns a neighbour from the switch's next announcement. */
export const probeLldp: Probe<'lldp'> = async (reader) => {
  if (!(await activePortsOf(reader)).some(({ linkLayer }) => linkLayer === 'Ethernet'))
    return { value: { neighbours: [] } };
  const { value, error } = await reader.run(['lldpcli', '-f', 'keyvalue', 'show', 'neighbors']);
  if (error) return { error };
  return value.exitCode === 0 ? { value: parseLldp(value.stdout) } : unparsed('lldpcli', value);
};
