// STREAM's triad, a[i] = b[i] + 3 c[i], as WebAssembly. JavaScript has no vectors, and reaches only three quarters of the rate.

/** One turn of the loop takes a cache line of each array. */
export const LINE_BYTES = 64;

const [A, B, C, END] = [0, 1, 2, 3];
const I32 = 0x7f;
const get = (local: number) => [0x20, local];
const load = (local: number, offset: number) => [...get(local), 0xfd, 0x00, 4, offset];
const store = (offset: number) => [0xfd, 0x0b, 4, offset];
const THREES = [0xfd, 0x0c, ...new Uint8Array(Float64Array.of(3, 3).buffer)];
const [MULTIPLY, ADD] = [
  [0xfd, 0xf2, 0x01],
  [0xfd, 0xf0, 0x01],
];
const toNextLine = (local: number) => [...get(local), 0x41, 0x80 | LINE_BYTES, 0, 0x6a, 0x21, local];
const whileBelow = (local: number, limit: number, body: number[]) => [
  ...[0x03, 0x40, ...body],
  ...[...get(local), ...get(limit), 0x49, 0x0d, 0, 0x0b],
];

const twoAt = (offset: number) =>
  [get(A), load(B, offset), load(C, offset), THREES, MULTIPLY, ADD, store(offset)].flat();
const LOOP = whileBelow(A, END, [...[0, 16, 32, 48].flatMap(twoAt), ...[A, B, C].flatMap(toNextLine)]);

const sized = (bytes: number[]) => [0x80 | (bytes.length & 0x7f), bytes.length >> 7, ...bytes];
const named = (name: string) => sized([...Buffer.from(name)]);
/** Each section of this module has one entry. */
const section = (id: number, entry: number[]) => [id, ...sized([1, ...entry])];

/** Imports `host.memory`, and exports `triad(a, b, c, endOfA)`, which takes offsets in bytes. */
export const TRIAD_MODULE = Uint8Array.from([
  ...Buffer.from('\0asm\x01\0\0\0'),
  ...section(1, [0x60, 4, I32, I32, I32, I32, 0]),
  ...section(2, [...named('host'), ...named('memory'), 2, 0, 0]),
  ...section(3, [0]),
  ...section(7, [...named('triad'), 0, 0]),
  ...section(10, sized([0, ...LOOP, 0x0b])),
]);
