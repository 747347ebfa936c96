import { Collective as WireCollective } from './gen/gpugate/v1/peer.ts';

export const COLLECTIVES = [
  'all_reduce',
  'all_gather',
  'reduce_scatter',
  'broadcast',
  'reduce',
  'alltoall',
  'sendrecv',
] as const;
export type Collective = (typeof COLLECTIVES)[number];

/** In one collective. Up to here, the sum that checks its data is exact in a float. */
export const MAX_RANKS = 65_536;

export const WIRE_COLLECTIVES: Record<Collective, WireCollective> = {
  all_reduce: WireCollective.COLLECTIVE_ALL_REDUCE,
  all_gather: WireCollective.COLLECTIVE_ALL_GATHER,
  reduce_scatter: WireCollective.COLLECTIVE_REDUCE_SCATTER,
  broadcast: WireCollective.COLLECTIVE_BROADCAST,
  reduce: WireCollective.COLLECTIVE_REDUCE,
  alltoall: WireCollective.COLLECTIVE_ALLTOALL,
  sendrecv: WireCollective.COLLECTIVE_SENDRECV,
};

export const UNIQUE_ID_BYTES = 128;

/** Every buffer holds 32-bit floats. */
export const ELEMENT_BYTES = 4;

const isChunked = (collective: Collective) =>
  collective === 'all_gather' || collective === 'reduce_scatter' || collective === 'alltoall';

/** The count given to NCCL. A chunk is rounded down to 16 bytes as in nccl-tests, but never to nothing. */
export function elementCount(collective: Collective, sizeBytes: number, ranks: number): number {
  if (!isChunked(collective)) return Math.max(1, Math.floor(sizeBytes / ELEMENT_BYTES));
  return (Math.max(1, Math.floor(sizeBytes / ranks / 16)) * 16) / ELEMENT_BYTES;
}

/** The size that bandwidth is computed from: the one asked for, after rounding. */
export function actualSizeBytes(collective: Collective, sizeBytes: number, ranks: number): number {
  return elementCount(collective, sizeBytes, ranks) * ELEMENT_BYTES * (isChunked(collective) ? ranks : 1);
}

export function busFactor(collective: Collective, ranks: number): number {
  if (collective === 'all_reduce') return (2 * (ranks - 1)) / ranks;
  return isChunked(collective) ? (ranks - 1) / ranks : 1;
}

export function bandwidths(collective: Collective, sizeBytes: number, ranks: number, timeUs: number) {
  const algbwGBps = actualSizeBytes(collective, sizeBytes, ranks) / timeUs / 1e3;
  return { algbwGBps, busbwGBps: algbwGBps * busFactor(collective, ranks) };
}
