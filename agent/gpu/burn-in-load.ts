import type { BurnInLoad, GpuResult, MatrixFormat } from '../../shared/facts/gpu-tests.ts';
import { type MatrixLoad, testMatrix } from './matrix-test.ts';
import type { Load } from './rig.ts';

/** Full for half of it, and idle for the rest, as in a training step that waits for its slowest rank. */
const PULSE_PERIOD_MS = 2000;

export interface LoadSources {
  matrix(format: MatrixFormat): MatrixLoad;
  memory(): Load;
  hasFp8(): boolean;
}

/** Pulses begin by the wall clock, so that every GPU of every node draws its power at once. */
function pulsing(load: MatrixLoad): Load {
  return {
    queue() {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, PULSE_PERIOD_MS - (Date.now() % PULSE_PERIOD_MS));
      return load.queue(Math.ceil(PULSE_PERIOD_MS / 2000 / load.chainSeconds));
    },
    end: () => ({ ...load.end(), figures: {} }),
  };
}

/** The load of one round. Rates are taken at its end, alone on the hot GPU: beside a collective they would depend on the other nodes. */
export function startBurnInLoad(kind: BurnInLoad, sources: LoadSources, rateSeconds: number): Load {
  function timed(format: MatrixFormat): Load {
    const load = sources.matrix(format);
    return { queue: () => load.queue(), end: () => testMatrix(load, rateSeconds) };
  }
  if (kind === 'bf16' || (kind === 'fp8' && !sources.hasFp8())) return timed('bf16');
  const load = kind === 'memory' ? sources.memory() : kind === 'pulse' ? pulsing(sources.matrix('bf16')) : timed(kind);
  return {
    queue: load.queue,
    // Every round also gives the bf16 rate, so that a decay shows in one series.
    end(): GpuResult {
      const own = load.end();
      const usual = timed('bf16').end();
      return {
        figures: { ...usual.figures, ...own.figures },
        wrongValues: own.wrongValues + usual.wrongValues,
        products: [own, usual].flatMap(({ products = [] }) => products),
      };
    },
  };
}
