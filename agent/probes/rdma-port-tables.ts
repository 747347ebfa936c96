import { isPresent, range } from '../../shared/collections.ts';
import type { RdmaPort } from '../../shared/facts/rdma.ts';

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
  'hw_counters/np_cnp_sent',
  'hw_counters/rp_cnp_handled',
];

export async function readCounters(text: PortFile): Promise<RdmaPort['counters']> {
  const values = await Promise.all(COUNTERS.map(text));
  return Object.fromEntries(
    COUNTERS.flatMap((file, i) => (/^\d+$/.test(values[i] ?? '') ? [[file.split('/')[1], values[i]]] : [])),
  );
}

export async function readPkeys(text: PortFile): Promise<RdmaPort['pkeys']> {
  const keys = (await Promise.all(range(PKEYS_READ).map((index) => text(`pkeys/${index}`))))
    .filter(isPresent)
    .map(Number);
  return keys.length > 0 && keys.every(Number.isInteger) ? keys.filter((key) => key & 0x7fff) : null;
}

export async function readGids(text: PortFile): Promise<RdmaPort['gids']> {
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
