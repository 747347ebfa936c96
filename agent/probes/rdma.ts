import { isPresent, range, unique } from '../../shared/collections.ts';
import type { RdmaPort } from '../../shared/facts/rdma.ts';
import { parseBonding } from '../../shared/formats/bonding.ts';
import { PCI_ADDRESS, pciPathOf } from '../../shared/pci.ts';
import { numberIn, type Probe, type Reader } from './probe.ts';

const DEVICES = '/sys/class/infiniband';

export const probeRdma: Probe<'rdma'> = async (reader) => {
  const { value: devices = [], error } = await reader.host.files.list(DEVICES);
  // No such class means no RDMA driver, but only where sysfs itself is there to ask.
  if (error && (error.cause !== 'missing' || (await reader.host.files.list('/sys')).error)) return { error };
  const ports = (await Promise.all(devices.map((device) => readDevice(reader, device)))).flat();
  return { value: { ports: await Promise.all(ports.map((port) => withBond(reader, port, ports))) } };
};

const netdevsOf = ({ gids }: RdmaPort) => unique((gids ?? []).map(({ netdev }) => netdev).filter(isPresent));

/** Members that keep RDMA devices of their own are bonded for IP alone, and each is a link by itself. */
async function withBond(reader: Reader, port: RdmaPort, all: RdmaPort[]): Promise<RdmaPort> {
  for (const netdev of netdevsOf(port)) {
    const bond = parseBonding(netdev, (await reader.text(`/proc/net/bonding/${netdev}`)) ?? '');
    if (bond && !all.some((other) => other !== port && netdevsOf(other).includes(netdev))) return { ...port, bond };
  }
  return port;
}

async function readDevice(reader: Reader, device: string): Promise<RdmaPort[]> {
  const folder = `${DEVICES}/${device}`;
  const [guid, board, firmware, link, physical, numbers] = await Promise.all([
    reader.text(`${folder}/node_guid`),
    reader.text(`${folder}/board_id`),
    reader.text(`${folder}/fw_ver`),
    reader.host.files.resolve(`${folder}/device`),
    reader.host.files.resolve(`${folder}/device/physfn`),
    reader.host.files.list(`${folder}/ports`),
  ]);
  const pciAddress = pciPathOf(link.value ?? '').findLast((step) => PCI_ADDRESS.test(step)) ?? null;
  return Promise.all(
    (numbers.value ?? []).map(async (number) => {
      const text = (file: string) => reader.text(`${folder}/ports/${number}/${file}`);
      const [linkLayer, state, physicalState, rate] = await Promise.all([
        text('link_layer'),
        text('state'),
        text('phys_state'),
        text('rate'),
      ]);
      return {
        name: `${device}:${number}`,
        pciAddress,
        guid,
        board,
        firmware,
        linkLayer,
        state: withoutCode(state),
        physicalState: withoutCode(physicalState),
        rateGbps: numberIn(rate),
        ...(physical.value !== undefined && { virtual: true }),
        ...(linkLayer === 'InfiniBand' ? await readAddress(text) : { pkeys: null }),
        gids: linkLayer === 'Ethernet' ? await readGids(text) : null,
        counters: await readCounters(text),
      };
    }),
  );
}

/** "4: ACTIVE" becomes "ACTIVE". */
const withoutCode = (text: string | null) => text?.replace(/^\d+: /, '') ?? null;

/** Reads a file in one port's folder. */
type PortFile = (file: string) => Promise<string | null>;

const PKEYS_READ = 16;
const GIDS_READ = 32;

const COUNTERS = [
  'counters/symbol_error',
  'counters/link_downed',
  'counters/link_error_recovery',
  'counters/local_link_integrity_errors',
  'counters/excessive_buffer_overrun_errors',
  'counters/port_rcv_errors',
  'counters/port_xmit_discards',
  'counters/port_xmit_packets',
  'hw_counters/packet_seq_err',
  'hw_counters/local_ack_timeout_err',
  'hw_counters/rnr_nak_retry_err',
  'hw_counters/np_cnp_sent',
  'hw_counters/rp_cnp_handled',
];

export async function readCounters(text: PortFile): Promise<RdmaPort['counters']> {
  const values = await Promise.all(COUNTERS.map(text));
  return Object.fromEntries(
    COUNTERS.flatMap((file, i) => (/^\d+$/.test(values[i] ?? '') ? [[file.split('/')[1], values[i]]] : [])),
  );
}

async function readAddress(text: PortFile): Promise<Pick<RdmaPort, 'lid' | 'pkeys' | 'pkeyIndexes'>> {
  const lid = Number(await text('lid'));
  const table = await Promise.all(range(PKEYS_READ).map((index) => text(`pkeys/${index}`)));
  const pkeyIndexes = range(PKEYS_READ).filter((index) => Number(table[index]) & 0x7fff);
  const isRead = table.some(isPresent) && table.every((key) => Number.isInteger(Number(key)));
  return {
    ...(lid > 0 && lid < 0xffff && { lid }),
    ...(isRead ? { pkeys: pkeyIndexes.map((index) => Number(table[index])), pkeyIndexes } : { pkeys: null }),
  };
}

async function readGids(text: PortFile): Promise<RdmaPort['gids']> {
  const gids = await Promise.all(range(GIDS_READ).map((index) => text(`gids/${index}`)));
  if (!gids.some(isPresent)) return null;
  const used = gids.flatMap((gid, index) => (gid && /[1-9a-f]/.test(gid) ? [{ index, gid }] : []));
  return Promise.all(
    used.map(async ({ index, gid }) => ({
      index,
      gid,
      type: await text(`gid_attrs/types/${index}`),
      netdev: await text(`gid_attrs/ndevs/${index}`),
    })),
  );
}
