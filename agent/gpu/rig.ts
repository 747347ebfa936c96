import type { GpuResult } from '../../shared/facts/gpu-tests.ts';
import type { CudaDevice } from './cuda.ts';
import { openSensors } from './nvml.ts';
import { loadWordKernels } from './pattern-kernel.ts';

const BEAT_EVERY_MS = 500;

export type Rig = ReturnType<typeof createRig>;

/** Work that repeats for as long as it is wanted. */
export interface Load {
  /** Queues one turn of it, and returns a function that waits for that. */
  queue(): () => void;
  end(): GpuResult;
}

/** What the single-GPU tests share: a stream of their own, timing on it, and a count of wrong words. */
export function createRig(base: CudaDevice, pciAddress: string, onBeat: () => void) {
  const cuda = base.withNewStream();
  const [start, end] = [cuda.createEvent(), cuda.createEvent()];
  const counter = cuda.allocate(8);
  const watch = openSensors(pciAddress);
  let beatAtMs = 0;

  const rig = {
    cuda,
    counter,
    words: loadWordKernels(cuda),
    watch,
    watchLoad: () => watch('smMHz', 'temperatureC', 'memoryTemperatureC', 'powerW', 'throttledPercent'),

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
    takeCount(): bigint {
      rig.queue(() => {})();
      const count = cuda.readUint64(counter);
      cuda.setWords(counter, 0, 2);
      return count;
    },
  };
  cuda.setWords(counter, 0, 2);
  return rig;
}
