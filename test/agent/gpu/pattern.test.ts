import { expect, test } from 'vitest';
import { patternMask, segmentsOf } from '../../../agent/gpu/pattern.ts';
import { range } from '../../../shared/collections.ts';
import { COLLECTIVES } from '../../../shared/collectives.ts';

const RANKS = 3;
const COUNT = 4;

const valuesOf = (segments) =>
  segments.flatMap(({ count, firstPosition, scale, offset }) =>
    range(count).map((i) => scale * 1000 * (firstPosition + i + 1) + offset),
  );
const add = (buffers) => buffers[0].map((_, i) => buffers.reduce((total, buffer) => total + buffer[i], 0));
const chunk = (buffer, rank) => buffer.slice(rank * COUNT, (rank + 1) * COUNT);

const BY_DEFINITION = {
  all_reduce: (sent) => add(sent),
  reduce: (sent, rank) => (rank === 0 ? add(sent) : []),
  reduce_scatter: (sent, rank) => chunk(add(sent), rank),
  broadcast: (sent) => sent[0],
  sendrecv: (sent, rank) => sent.at(rank - 1),
  all_gather: (sent) => sent.flat(),
  alltoall: (sent, rank) => sent.flatMap((buffer) => chunk(buffer, rank)),
};

test.each(COLLECTIVES)('what each rank expects of %s is what the collective makes of what was sent', (collective) => {
  const segments = range(RANKS).map((rank) => segmentsOf(collective, rank, RANKS, COUNT));
  const sent = segments.map(({ send }) => valuesOf([send]));
  expect(new Set(sent.map(String)).size).toBe(RANKS);
  for (const rank of range(RANKS))
    expect(valuesOf(segments[rank].receive)).toEqual(BY_DEFINITION[collective](sent, rank));
});

test.each([1, 2, 8, 1000, 65_536])('the sum over %d ranks is exact in a float', (ranks) => {
  const [{ scale, offset }] = segmentsOf('all_reduce', 0, ranks, 1).receive;
  expect(patternMask(ranks)).toBeGreaterThan(0);
  expect(scale * patternMask(ranks) + offset).toBeLessThanOrEqual(2 ** 24);
});
