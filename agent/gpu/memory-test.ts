import { range } from '../../shared/collections.ts';
import { required } from '../../shared/errors.ts';
import type { GpuResult } from '../../shared/facts/gpu-tests.ts';
import { GiB, MiB } from '../../shared/units.ts';
import { ALL_BITS } from './pattern-kernel.ts';
import type { Load, Rig } from './rig.ts';

const CHUNK_BYTES = 512 * MiB;
const WORDS = CHUNK_BYTES / 4;

/** Every bit at 0 and at 1, alternating neighbours, and values that depend on the address, with their inverse. */
const PATTERNS = [
  ...[0, ALL_BITS, 0x5555_5555, 0xaaaa_aaaa].map((flip) => ({ mask: 0, flip })),
  ...[0, ALL_BITS].map((flip) => ({ mask: ALL_BITS, flip })),
];

/** Each pass fills its whole share of the free memory before reading any of it, so that no answer comes from the cache. */
export function startMemoryLoad(rig: Rig, salt: number, freeShare: number, spoil: boolean): Load {
  const { cuda, words } = rig;
  const chunks = range(Math.floor((freeShare * cuda.memory().freeBytes) / CHUNK_BYTES)).map(() =>
    cuda.allocate(CHUNK_BYTES),
  );
  const [first] = chunks;
  if (first === undefined) throw new Error('the GPU has no free memory to test');
  let passes = 0;
  return {
    queue() {
      const pattern = required(PATTERNS[passes % PATTERNS.length], 'a pattern');
      const turn = Math.floor(passes++ / PATTERNS.length);
      const keyOf = (index: number) => ({ ...pattern, salt: (salt + turn * chunks.length + index) >>> 0 });
      return rig.queue(() => {
        for (const [index, chunk] of chunks.entries()) words.fill(chunk, WORDS, keyOf(index));
        if (spoil) cuda.setWords(first, 1, 1);
        for (const [index, chunk] of chunks.entries()) words.countWrong(chunk, WORDS, keyOf(index), rig.counter);
      });
    },
    end() {
      const wrongValues = Number(rig.takeCount());
      for (const chunk of chunks) cuda.free(chunk);
      return { figures: { testedGiB: (chunks.length * CHUNK_BYTES) / GiB }, wrongValues };
    },
  };
}

export function testMemory(load: Load): GpuResult {
  for (const _ of PATTERNS) load.queue()();
  return load.end();
}
