import { range } from '../../shared/collections.ts';
import type { Collective } from '../../shared/collectives.ts';
import { sum } from '../../shared/stats.ts';

/**
 * Test data. A rank's value at position i is (hash(i, salt) & mask) + its tag: whole numbers whose sum over all ranks
 * stays within a float's 24 bits, so that the result is exact in any order of reduction and is compared bit for bit.
 */
export interface Segment {
  /** Where the segment lies in the buffer, in elements. */
  start: number;
  count: number;
  /** Its values are scale * (hash(firstPosition + i, salt) & mask) + offset. */
  firstPosition: number;
  scale: number;
  offset: number;
}

const MAX_TAG = 251;
const tagOf = (rank: number) => (rank % MAX_TAG) + 1;

/** As wide as the rank count allows, so that few ranks exercise nearly every bit. */
export function patternMask(ranks: number): number {
  return 2 ** Math.floor(Math.log2(2 ** 24 / ranks - MAX_TAG)) - 1;
}

/** What a rank sends, and what it must receive. `count` is the count given to NCCL. */
export function segmentsOf(collective: Collective, rank: number, ranks: number, count: number) {
  const from = (source: number, length = count): Segment => ({
    start: 0,
    count: length,
    firstPosition: 0,
    scale: 1,
    offset: tagOf(source),
  });
  const total: Segment = { ...from(0), scale: ranks, offset: sum(range(ranks).map(tagOf)) };
  const chunks = (firstPosition: number) =>
    range(ranks).map((source) => ({ ...from(source), start: source * count, firstPosition }));

  switch (collective) {
    case 'all_reduce':
      return { send: from(rank), receive: [total] };
    case 'reduce':
      return { send: from(rank), receive: rank === 0 ? [total] : [] };
    case 'reduce_scatter':
      return { send: from(rank, count * ranks), receive: [{ ...total, firstPosition: rank * count }] };
    case 'broadcast':
      return { send: from(rank), receive: [from(0)] };
    case 'sendrecv':
      return { send: from(rank), receive: [from((rank + ranks - 1) % ranks)] };
    case 'all_gather':
      return { send: from(rank), receive: chunks(0) };
    case 'alltoall':
      return { send: from(rank, count * ranks), receive: chunks(rank * count) };
  }
}

/** The word that the GPU's kernel writes at an index. */
export function wordAt(index: number, { salt, mask, flip }: { salt: number; mask: number; flip: number }): number {
  let hash = Math.imul(index, 0x9e3779b1) + salt;
  hash = Math.imul(hash ^ (hash >>> 15), 0x85ebca6b);
  return (((hash ^ (hash >>> 13)) & mask) ^ flip) >>> 0;
}
