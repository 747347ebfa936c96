import { range } from '../../shared/collections.ts';
import type { MatrixFormat } from '../../shared/facts/gpu-tests.ts';
import { wordAt } from './pattern.ts';

// The numbers that the matrix loads multiply, and what the CPU makes of the same ones.

export const SIZE = 8192;
const MEAN_SQUARE = 0.775;
/** Keeps the values the same size along a chain of products. */
export const ALPHA = 1 / Math.sqrt(SIZE * MEAN_SQUARE);
/** cuBLAS gives each of a GPU's processors tiles at least this wide, so the sample has an entry of every tile. */
export const TILE = 128;

/**
 * `mask` and `flip` give random signs and mantissas, and four exponents, from 1/8 up to 2. Zeros would draw less power,
 * and flatter the GPU. `slack` allows for rounding, in an entry of about 1.
 */
export const FORMATS = {
  bf16: { type: 14, bits: 16, exponentBits: 8, mask: 0x81ff_81ff, flip: 0x3e00_3e00, slack: 0.02 },
  fp16: { type: 2, bits: 16, exponentBits: 5, mask: 0x8fff_8fff, flip: 0x3000_3000, slack: 0.02 },
  fp8: { type: 28, bits: 8, exponentBits: 4, mask: 0x9f9f_9f9f, flip: 0x2020_2020, slack: 0.15 },
} satisfies Record<MatrixFormat, object>;

export const wordsOf = (format: MatrixFormat): number => (SIZE * SIZE * FORMATS[format].bits) / 32;

export const keysOf = (format: MatrixFormat, salt: number) => {
  const { mask, flip } = FORMATS[format];
  return { a: { mask, flip, salt }, b: { mask, flip, salt: ~salt >>> 0 } };
};

/** The bits of an infinity or a NaN come out as a huge number, which is as wrong. */
export function valueOfBits(format: MatrixFormat, pattern: number): number {
  const { bits, exponentBits } = FORMATS[format];
  const mantissaBits = bits - 1 - exponentBits;
  const exponent = (pattern >> mantissaBits) & (2 ** exponentBits - 1);
  const fraction = (pattern & (2 ** mantissaBits - 1)) / 2 ** mantissaBits;
  const size = (fraction + Number(exponent > 0)) * 2 ** (Math.max(1, exponent) + 1 - 2 ** (exponentBits - 1));
  return pattern >> (bits - 1) ? -size : size;
}

/** Of a sample of the product's entries, how many differ from the CPU's. `columnOf` gives the bytes of a column. */
export function countOffReference(format: MatrixFormat, salt: number, columnOf: (column: number) => Buffer): number {
  const { bits, slack } = FORMATS[format];
  const keys = keysOf(format, salt);
  const values = Float32Array.from(range(2 ** bits), (pattern) => valueOfBits(format, pattern));
  const perWord = 32 / bits;
  function lineOf(key: typeof keys.a, first: number, stride: number): Float32Array {
    const line = new Float32Array(SIZE);
    for (let k = 0, at = first; k < SIZE; k++, at += stride)
      line[k] = values[(wordAt(Math.floor(at / perWord), key) >>> (bits * (at % perWord))) & (2 ** bits - 1)] ?? 0;
    return line;
  }
  const sampled = range(SIZE / TILE).map(
    (tile) => tile * TILE + (wordAt(tile, { salt, mask: TILE - 1, flip: 0 }) >>> 0),
  );
  // Matrices lie column by column, and FP8 products take the first one transposed.
  const rows = sampled.map((row) => ({
    row,
    line: format === 'fp8' ? lineOf(keys.a, row * SIZE, 1) : lineOf(keys.a, row, SIZE),
  }));
  let count = 0;
  for (const column of sampled) {
    const [right, found] = [lineOf(keys.b, column * SIZE, 1), columnOf(column)];
    for (const { row, line } of rows) {
      let total = 0;
      for (let k = 0; k < SIZE; k++) total += (line[k] ?? 0) * (right[k] ?? 0);
      const expected = ALPHA * total;
      const given = values[found.readUIntLE((row * bits) / 8, bits / 8)] ?? Number.NaN;
      if (!(Math.abs(given - expected) <= slack * (1 + Math.abs(expected) / 2))) count++;
    }
  }
  return count;
}
