import { z } from 'zod';
import {
  GPU_FIGURE_NAMES,
  GPU_FIGURES,
  type GpuFigure,
  type GpuResult,
  type GpuTest,
  MATRIX_RATES,
} from '../../../shared/facts/gpu-tests.ts';
import { type Metric, measuredAs, type Value } from '../model/metric.ts';
import { defineCodes } from '../model/outcome.ts';
import { defineLimits, type Profile } from '../model/profile.ts';
import type { Limit } from '../model/reading.ts';
import { profileCeiling, profileFloor } from './readings.ts';
// What the tests of each GPU and the burn-in share: their codes, figures and limits.

export const gpuCodes = defineCodes({
  'gpu.worker': {
    meaning: 'The GPU worker could not run the test, so nothing was measured',
    remedy: 'Mend the cause that the message names, and run again.',
  },
  'gpu.wrong-data': {
    meaning:
      "A GPU changed data in its memory or in a copy, or its matrix products differ from its own earlier ones, from those of like GPUs, or from the CPU's",
    remedy: 'Keep jobs off the node. Run `dcgmi diag -r 3`, and have the GPU replaced.',
  },
  'gpu.crash': {
    meaning: 'Work on one GPU ends in an execution error, again and again, while the same work runs elsewhere',
    remedy: 'Read the kernel log for Xids, reboot and retest. If it happens again, have the GPU replaced.',
  },
  'gpu.hang': {
    meaning: 'Work on one GPU never finishes',
    remedy: 'Read the kernel log, reboot and retest. If it happens again, have the GPU replaced.',
  },
  'gpu.pcie-speed': {
    meaning: "Under load, a GPU's PCIe link stays below the generation that it should reach",
    remedy:
      "Power-cycle the node, and check the slot's speed in the BIOS. If it stays low, have the GPU and its riser reseated.",
  },
  'gpu.copy-bandwidth': {
    meaning: 'Copies to, from or within a GPU, or to the next one, are slow',
    remedy:
      "To or from the host: check the PCIe switch's uplink, the IOMMU mode, and that every memory channel is filled. Otherwise check the GPU's memory clock and NVLinks.",
  },
  'gpu.matrix-rate': {
    meaning: "A GPU's matrix products are slow",
    remedy:
      'Check its power limit, locked or application clocks, and cooling. If those are as on the others, have it replaced.',
  },
  'gpu.load-heat': {
    meaning: 'Under load, a GPU gets too hot, or heat or the power supply holds its clocks down',
    remedy: "Check the fans, the airflow, the heat sink and the node's power supplies.",
  },
});

/** As the driver, cuBLAS and NCCL's log put it. NCCL gives the driver's errors by number, and the runtime's in words. */
const CRASHES = [
  /CUDA_ERROR_(\w+_UNCORRECTABLE|ILLEGAL_\w+|HARDWARE_STACK_ERROR|MISALIGNED_ADDRESS|INVALID_(ADDRESS_SPACE|PC)|LAUNCH_FAILED|CONTAINED)/,
  /cuBLAS status 13/,
  /Cuda failure (?:(?:214|220|226|700|71[4-9])\b|'(?:unspecified launch failure|an illegal |uncorrectable |misaligned |hardware stack ))/,
];

/** The GPU itself went wrong in the middle of the work, as opposed to a library or a setting. */
export const isCrash = (message: string | null | undefined): boolean =>
  CRASHES.some((pattern) => pattern.test(message ?? ''));

const RATES: GpuFigure[] = [
  'toGpuGBps',
  'fromGpuGBps',
  'withinGpuGBps',
  'toNextGpuGBps',
  'burstTFLOPS',
  ...Object.values(MATRIX_RATES),
];

export const GPU_METRICS = GPU_FIGURE_NAMES.map((figure) => {
  const [label, unit] = GPU_FIGURES[figure];
  return { figure, label, unit, better: RATES.includes(figure) ? 'more' : null } satisfies Metric;
});

export const gpuValuesOf = ({ figures }: GpuResult): Value[] =>
  GPU_METRICS.flatMap((metric) => {
    const value = figures[metric.figure];
    return value === undefined ? [] : measuredAs(metric, value);
  });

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

export function gpuLimitsOn(test: GpuTest, profile: Profile, values: readonly Value[]): Limit[] {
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
