import { expect, test } from 'vitest';
import { actualSizeBytes, bandwidths } from '../../shared/collectives.ts';

test.each([
  ['all_reduce', 1.75],
  ['all_gather', 0.875],
  ['reduce_scatter', 0.875],
  ['alltoall', 0.875],
  ['broadcast', 1],
  ['reduce', 1],
  ['sendrecv', 1],
])('on 8 ranks, the busbw of %s is %d times its algbw', (collective, factor) => {
  expect(bandwidths(collective, 1_280_000_000, 8, 10_000)).toEqual({ algbwGBps: 128, busbwGBps: 128 * factor });
});

test('it agrees with a row that nccl-tests printed', () => {
  expect(bandwidths('all_reduce', 67_108_864, 2, 36_768.9).busbwGBps).toBeCloseTo(1.83, 2);
});

test('a chunk is rounded down to 16 bytes, but never to nothing', () => {
  expect(actualSizeBytes('all_gather', 1000, 3)).toBe(960);
  expect(actualSizeBytes('alltoall', 8, 4)).toBe(64);
  expect(actualSizeBytes('all_reduce', 1000, 3)).toBe(1000);
});
