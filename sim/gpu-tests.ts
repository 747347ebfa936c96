import type { BurnInLoad, GpuResult, GpuTest } from '../shared/facts/gpu-tests.ts';
import { roundTo } from '../shared/stats.ts';
import type { Machine } from './machine.ts';
import type { RailModel } from './rail-model.ts';

const DECAY_PER_ROUND = 0.03;

/** What the worker's single-GPU tests give. */
export function gpuResultOf(
  machine: Machine,
  { jitter }: RailModel,
  pciAddress: string,
  test: GpuTest,
  round: number,
  burnIn?: { rounds: number; load: BurnInLoad },
): GpuResult {
  const rail = machine.gpus.find(({ address }) => address === pciAddress)?.rail ?? 0;
  const { gpu } = machine.model;
  const noisy = (value: number, key: number) => roundTo(value * jitter(round, machine.number, rail, key), 1);
  if (test === 'memory')
    return {
      figures: { testedGiB: Math.floor(0.93 * gpu.memoryGiB) },
      wrongValues: machine.fault('bad-memory', rail) ? 3 : 0,
    };

  if (test === 'copies') {
    const pcieGeneration = machine.fault('slow-pcie', rail) ? 3 : gpu.pcieGeneration;
    const share = 2 ** (pcieGeneration - gpu.pcieGeneration);
    const rates = {
      toGpuGBps: noisy(gpu.hostCopyGBps * share, 1),
      fromGpuGBps: noisy(gpu.hostCopyGBps * share, 2),
      withinGpuGBps: noisy(gpu.memoryGBps, 3),
      toNextGpuGBps: noisy(gpu.nvlinks > 0 ? gpu.ringGBps - 5 : gpu.hostCopyGBps * share, 4),
    };
    return { figures: { ...rates, pcieGeneration, pcieMaxGeneration: gpu.pcieGeneration }, wrongValues: 0 };
  }

  const burnInRounds = burnIn?.rounds ?? 0;
  const hot = machine.fault('hot-gpu', rail);
  const decay = machine.fault('decaying-gpu', rail) ? Math.max(0.5, 1 - DECAY_PER_ROUND * burnInRounds) : 1;
  const share = (machine.fault('slow-gpu', rail)?.factor ?? (hot ? 0.7 : 1)) * decay;
  const corrupt = machine.fault('corrupting-gpu', rail);
  return {
    figures: {
      burstTFLOPS: noisy(((gpu.TFLOPS * 780) / 680) * share, 5),
      sustainedTFLOPS: noisy(gpu.TFLOPS * share, 6),
      ...(burnIn?.load === 'fp16' && { fp16TFLOPS: noisy(0.96 * gpu.TFLOPS * share, 7) }),
      ...(burnIn?.load === 'fp8' && { fp8TFLOPS: noisy(1.95 * gpu.TFLOPS * share, 8) }),
      smMHz: Math.round(1700 * share),
      temperatureC: hot ? 89 : 62,
      memoryTemperatureC: hot ? 91 : 68,
      powerW: 690,
      throttledPercent: hot ? 80 : 0,
    },
    wrongValues: corrupt && burnInRounds >= corrupt.afterRounds ? 4096 : 0,
    products: [
      {
        recipe: `bf16, seed ${burnIn ? round : 0}, simulated`,
        checksum: machine.fault('steady-wrong-gpu', rail) ? `bad${machine.number}f${rail}` : '600d',
        offReference: 0,
      },
    ],
  };
}
