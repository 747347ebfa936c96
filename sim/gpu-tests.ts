import type { GpuResult, GpuTest } from '../shared/facts/gpu-tests.ts';
import { roundTo } from '../shared/stats.ts';
import type { Machine } from './machine.ts';
import type { RailModel } from './rail-model.ts';

const DECAY_PER_ROUND = 0.03;

/** What the worker's single-GPU tests give on an H800. `slow-gpu` and the like name a GPU by its rail. */
export function gpuResultOf(
  machine: Machine,
  { jitter }: RailModel,
  pciAddress: string,
  test: GpuTest,
  round: number,
  burnInRounds = 0,
): GpuResult {
  const rail = machine.gpus.find(({ address }) => address === pciAddress)?.rail ?? 0;
  const noisy = (value: number, key: number) => roundTo(value * jitter(round, machine.number, rail, key), 1);
  if (test === 'memory') return { figures: { testedGiB: 74 }, wrongValues: machine.fault('bad-memory', rail) ? 3 : 0 };

  if (test === 'copies') {
    const pcieGeneration = machine.fault('slow-pcie', rail) ? 3 : 5;
    const share = 2 ** (pcieGeneration - 5);
    const rates = {
      toGpuGBps: noisy(54 * share, 1),
      fromGpuGBps: noisy(54 * share, 2),
      withinGpuGBps: noisy(3000, 3),
      toNextGpuGBps: noisy(175, 4),
    };
    return { figures: { ...rates, pcieGeneration, pcieMaxGeneration: 5 }, wrongValues: 0 };
  }

  const hot = machine.fault('hot-gpu', rail);
  const decay = machine.fault('decaying-gpu', rail) ? Math.max(0.5, 1 - DECAY_PER_ROUND * burnInRounds) : 1;
  const share = (machine.fault('slow-gpu', rail)?.factor ?? (hot ? 0.7 : 1)) * decay;
  const corrupt = machine.fault('corrupting-gpu', rail);
  return {
    figures: {
      burstTFLOPS: noisy(780 * share, 5),
      sustainedTFLOPS: noisy(680 * share, 6),
      smMHz: Math.round(1700 * share),
      temperatureC: hot ? 89 : 62,
      memoryTemperatureC: hot ? 91 : 68,
      powerW: 690,
      throttledPercent: hot ? 80 : 0,
    },
    wrongValues: corrupt && burnInRounds >= corrupt.afterRounds ? 4096 : 0,
  };
}
