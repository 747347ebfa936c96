import type { CudaDevice } from './cuda.ts';
import { openSensors } from './nvml.ts';
import { loadWordKernels } from './pattern-kernel.ts';

const BEAT_EVERY_MS = 500;

export type Rig = ReturnType<typeof createRig>;

/** What the single-GPU tests share: a stream of their own, timing on it, and a count of wrong words. */
export function createRig(base: CudaDevice, pciAddress: string, onBeat: () => void) {
  const cuda = base.withNewStream();
  const [start, end] = [cuda.createEvent(), cuda.createEvent()];
  const counter = cuda.allocate(8);
  let beatAtMs = 0;

  const rig = {
    cuda,
    counter,
    words: loadWordKernels(cuda),
    watch: openSensors(pciAddress),

    /** Queues work between two events, and returns a function that waits for it and gives its time in seconds. */
    queue(work: () => void): () => number {
      cuda.recordEvent(start);
      work();
      cuda.recordEvent(end);
      return () => {
        while (!cuda.isIdle());
        if (performance.now() > beatAtMs) {
          beatAtMs = performance.now() + BEAT_EVERY_MS;
          onBeat();
        }
        return cuda.elapsedUs(start, end) / 1e6;
      };
    },

    /** Reads the count, and starts it again. */
    takeWrongCount(): number {
      rig.queue(() => {})();
      const count = Number(cuda.readUint64(counter));
      cuda.setWords(counter, 0, 2);
      return count;
    },
  };
  cuda.setWords(counter, 0, 2);
  return rig;
}
