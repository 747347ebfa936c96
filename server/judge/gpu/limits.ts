import { z } from 'zod';
import type { GpuFigure, GpuTest } from '../../../shared/facts/gpu-tests.ts';
import type { Value } from '../../engine/model/metric.ts';
import { defineLimits, type Profile } from '../../profiles/profile.ts';
import { type Limit, profileCeiling, profileFloor } from '../bench/readings.ts';
import type { Cohort } from '../check.ts';

/** Clocks also dip for a moment whenever they change. */
const MAX_THROTTLED_PERCENT = 10;

const floor = (what: string) => z.number().positive().optional().describe(what);
const temperature = (what: string) => z.number().min(20).max(120).optional().describe(what);

export const gpuTestLimits = defineLimits('gpus', {
  minHostCopyGBps: floor('The floor for copies to and from pinned host memory, each way'),
  minMemoryGBps: floor('The floor for copies within a GPU, counting reads and writes'),
  minPeerCopyGBps: floor('The floor for copies to the next GPU'),
  pcieGeneration: z
    .int()
    .min(1)
    .max(7)
    .optional()
    .describe('Under load. By default, the best that both ends of the link support'),
  minMatrixTFLOPS: floor('The floor for sustained bf16 products of 8192-square matrices'),
  matrixSeconds: z
    .int()
    .min(1)
    .max(3600)
    .optional()
    .describe('How long they run. By default 10, and 3 in the quick plan'),
  maxLoadTemperatureC: temperature("Of a GPU's core, under that load"),
  maxMemoryTemperatureC: temperature("Of a GPU's memory, under that load"),
});

export const matrixSecondsOf = ({ profile, spec }: Cohort): number =>
  gpuTestLimits.of(profile).matrixSeconds ?? (spec.plan === 'quick' ? 3 : 10);

function heatLimits(profile: Profile): Limit[] {
  const { maxLoadTemperatureC, maxMemoryTemperatureC } = gpuTestLimits.of(profile);
  return [
    ...profileCeiling(profile, 'gpus.maxLoadTemperatureC', 'temperatureC', maxLoadTemperatureC),
    ...profileCeiling(profile, 'gpus.maxMemoryTemperatureC', 'memoryTemperatureC', maxMemoryTemperatureC),
    {
      figure: 'throttledPercent',
      value: MAX_THROTTLED_PERCENT,
      basis: 'profile',
      builtIn: true,
      provisional: false,
      ceiling: true,
    },
  ];
}

export function limitsOn(test: GpuTest, profile: Profile, values: readonly Value[]): Limit[] {
  const limits = gpuTestLimits.of(profile);
  const stated = (key: keyof typeof limits, figure: GpuFigure) =>
    profileFloor(profile, `gpus.${key}`, figure, limits[key]);
  if (test === 'memory') return [];
  if (test === 'matrix') return [...stated('minMatrixTFLOPS', 'sustainedTFLOPS'), ...heatLimits(profile)];
  const best = values.find(({ figure }) => figure === 'pcieMaxGeneration')?.value ?? 0;
  return [
    ...stated('minHostCopyGBps', 'toGpuGBps'),
    ...stated('minHostCopyGBps', 'fromGpuGBps'),
    ...stated('minMemoryGBps', 'withinGpuGBps'),
    ...stated('minPeerCopyGBps', 'toNextGpuGBps'),
    ...stated('pcieGeneration', 'pcieGeneration'),
    ...(limits.pcieGeneration
      ? []
      : [{ figure: 'pcieGeneration', value: best, basis: 'profile' as const, builtIn: true, provisional: false }]),
  ];
}
