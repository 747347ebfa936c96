import { range } from '../../shared/collections.ts';
import type { GpuResult } from '../../shared/facts/gpu-tests.ts';
import { median, roundTo } from '../../shared/stats.ts';
import { GiB } from '../../shared/units.ts';
import type { Pointer } from './native.ts';
import { ALL_BITS } from './pattern-kernel.ts';
import type { Rig } from './rig.ts';

const BYTES = GiB;
const HOST_COPIES = 5;
const GPU_COPIES = 20;
const TRIES = 3;
const WORDS = BYTES / 4;

/** Times copies, then checks a pattern that has made the whole trip. A copy within the GPU counts its read and its write. */
export function testCopies(rig: Rig, salt: number, nextGpu: string | null): GpuResult {
  const { cuda, words } = rig;
  const [first, second] = [cuda.allocate(BYTES), cuda.allocate(BYTES)];
  const host = cuda.allocateHost(BYTES);
  const peer = nextGpu ? cuda.allocateOnPeer(nextGpu, BYTES) : null;
  const link = rig.watch('pcieGeneration', 'pcieMaxGeneration');

  function rateGBps(to: Pointer, from: Pointer, copies: number): number {
    const seconds = range(TRIES).map(() => {
      const finish = rig.queue(() => range(copies).map(() => cuda.copy(to, from, BYTES)));
      link.sample(true);
      return finish();
    });
    return roundTo((copies * BYTES) / median(seconds) / 1e9, 2);
  }

  const key = { salt, mask: ALL_BITS, flip: 0 };
  words.fill(first, WORDS, key);
  const fromGpuGBps = rateGBps(host, first, HOST_COPIES);
  const toGpuGBps = rateGBps(second, host, HOST_COPIES);
  cuda.setWords(first, 0, WORDS);
  const withinGpuGBps = 2 * rateGBps(first, second, GPU_COPIES);
  const toNextGpuGBps = peer && rateGBps(peer.pointer, first, HOST_COPIES);
  if (peer) {
    cuda.setWords(first, 0, WORDS);
    cuda.copy(first, peer.pointer, BYTES);
  }
  words.countWrong(first, WORDS, key, rig.counter);
  const wrongValues = Number(rig.takeCount());

  for (const buffer of [first, second]) cuda.free(buffer);
  cuda.freeHost(host);
  peer?.free();
  return {
    figures: { toGpuGBps, fromGpuGBps, withinGpuGBps, ...(toNextGpuGBps && { toNextGpuGBps }), ...link.figures() },
    wrongValues,
  };
}
