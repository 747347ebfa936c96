import { expect, test } from 'vitest';
import { valueOfBits } from '../../../agent/gpu/matrix-formats.ts';
import { TRIAD_MODULE } from '../../../agent/gpu/triad.ts';

test.each([
  ['bf16', 0x3f80, 1],
  ['bf16', 0xc049, -3.140625],
  ['fp16', 0x7bff, 65_504],
  ['fp16', 0x0001, 2 ** -24],
  ['fp8', 0x7e, 448],
  ['fp8', 0x81, -(2 ** -9)],
])('%s bits %d are %d', (format, bits, value) => expect(valueOfBits(format, bits)).toBe(value));

test('the triad computes every element up to its end, and none beyond', () => {
  const memory = new WebAssembly.Memory({ initial: 1 });
  const values = new Float64Array(memory.buffer);
  values.set(
    Array.from({ length: 64 }, (_, index) => index),
    32,
  );
  new WebAssembly.Instance(new WebAssembly.Module(TRIAD_MODULE), { host: { memory } }).exports.triad(0, 256, 512, 128);
  expect([...values.subarray(0, 17)]).toEqual([
    ...Array.from({ length: 16 }, (_, index) => index + 3 * (32 + index)),
    0,
  ]);
});
