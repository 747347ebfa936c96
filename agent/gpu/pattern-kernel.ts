import { ELEMENT_BYTES } from '../../shared/collectives.ts';
import type { Cuda } from './cuda.ts';
import type { Pointer } from './native.ts';
import type { Segment } from './pattern.ts';

/** Writes each word, or with a counter adds to it what `tally` makes of each. `want` sets %want. PTX, so nodes need no compiler. */
const kernelText = (want: string, tally: string) => `
.version 6.0
.target sm_60
.address_size 64

.visible .entry pattern(
  .param .u64 p_data, .param .u64 p_count, .param .u64 p_first, .param .u64 p_counter,
  .param .u32 p_salt, .param .u32 p_mask, .param .u32 p_scale, .param .u32 p_offset)
{
  .reg .pred %done, %filling, %differs;
  .reg .u32 %salt, %mask, %scale, %offset, %block, %blocks, %thread, %threads, %hash, %shifted;
  .reg .b32 %want, %have;
  .reg .f32 %value;
  .reg .u64 %data, %count, %first, %counter, %index, %stride, %scratch, %address, %wrong;

  ld.param.u64 %data, [p_data];
  ld.param.u64 %count, [p_count];
  ld.param.u64 %first, [p_first];
  ld.param.u64 %counter, [p_counter];
  ld.param.u32 %salt, [p_salt];
  ld.param.u32 %mask, [p_mask];
  ld.param.u32 %scale, [p_scale];
  ld.param.u32 %offset, [p_offset];
  mov.u32 %block, %ctaid.x;
  mov.u32 %blocks, %nctaid.x;
  mov.u32 %thread, %tid.x;
  mov.u32 %threads, %ntid.x;
  cvt.u64.u32 %scratch, %thread;
  mad.wide.u32 %index, %block, %threads, %scratch;
  mul.wide.u32 %stride, %blocks, %threads;
  setp.eq.u64 %filling, %counter, 0;
  mov.u64 %wrong, 0;

NEXT:
  setp.ge.u64 %done, %index, %count;
  @%done bra REPORT;
${want}
  mad.lo.u64 %address, %index, 4, %data;
  add.u64 %index, %index, %stride;
  @%filling st.global.b32 [%address], %want;
  @%filling bra NEXT;
  ld.global.b32 %have, [%address];
${tally}
  bra NEXT;

REPORT:
  setp.ne.u64 %differs, %wrong, 0;
  @%differs red.global.add.u64 [%counter], %wrong;
  ret;
}
`;

const HASH = `
  add.u64 %scratch, %first, %index;
  cvt.u32.u64 %hash, %scratch;
  mad.lo.u32 %hash, %hash, 0x9E3779B1, %salt;
  shr.u32 %shifted, %hash, 15;
  xor.b32 %hash, %hash, %shifted;
  mul.lo.u32 %hash, %hash, 0x85EBCA6B;
  shr.u32 %shifted, %hash, 13;
  xor.b32 %hash, %hash, %shifted;
  and.b32 %hash, %hash, %mask;`;
const WHOLE_FLOAT = `${HASH}
  mad.lo.u32 %hash, %hash, %scale, %offset;
  cvt.rn.f32.u32 %value, %hash;
  mov.b32 %want, %value;`;
const RAW_BITS = `${HASH}
  xor.b32 %want, %hash, %offset;`;
const OTHER_BUFFER = `
  mad.lo.u64 %address, %index, 4, %first;
  ld.global.b32 %want, [%address];`;
const DIFFERENCES = `
  setp.ne.b32 %differs, %have, %want;
  @%differs add.u64 %wrong, %wrong, 1;`;
/** Each word times an odd number of its own, so that no change of one word leaves the sum as it was. */
const WEIGHTED_SUM = `
  or.b32 %want, %want, 1;
  mad.wide.u32 %wrong, %have, %want, %wrong;`;

export const ALL_BITS = 0xffff_ffff;

const THREADS = 256;
const MAX_BLOCKS = 2048;

export interface PatternKey {
  salt: number;
  mask: number;
}

function load(cuda: Cuda, want: string, tally = DIFFERENCES) {
  const launch = cuda.loadKernel(kernelText(want, tally), 'pattern');
  return (data: Pointer, count: number, ...rest: (number | bigint)[]) =>
    launch(Math.min(MAX_BLOCKS, Math.ceil(count / THREADS)), THREADS, [data, count, ...rest].map(BigInt));
}

/** For collectives: floats whose sums are exact. */
export function loadPatternKernel(cuda: Cuda) {
  const launch = load(cuda, WHOLE_FLOAT);
  const run = (buffer: Pointer, segment: Segment, { salt, mask }: PatternKey, counter: Pointer) => {
    const { start, count, firstPosition, scale, offset } = segment;
    launch(buffer + BigInt(start * ELEMENT_BYTES), count, firstPosition, counter, salt, mask, scale, offset);
  };
  return {
    fill: (buffer: Pointer, segment: Segment, key: PatternKey) => run(buffer, segment, key, 0n),
    countWrong: run,
  };
}

/** For memory and matrices: word i is (hash(i, salt) & mask) ^ flip. */
export function loadWordKernels(cuda: Cuda) {
  const [bits, compare, weigh] = [load(cuda, RAW_BITS), load(cuda, OTHER_BUFFER), load(cuda, RAW_BITS, WEIGHTED_SUM)];
  const run = (buffer: Pointer, count: number, { salt, mask, flip }: PatternKey & { flip: number }, counter = 0n) =>
    bits(buffer, count, 0, counter, salt, mask, 0, flip);
  return {
    fill: run,
    countWrong: run,
    checksum: (buffer: Pointer, count: number, counter: Pointer) => weigh(buffer, count, 0, counter, 0, ALL_BITS, 0, 0),
    countDifferent: (a: Pointer, b: Pointer, count: number, counter: Pointer) =>
      compare(a, count, b, counter, 0, 0, 0, 0),
  };
}
