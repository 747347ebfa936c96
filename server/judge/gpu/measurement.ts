import { cachedBy } from '../../../shared/collections.ts';
import { required } from '../../../shared/errors.ts';
import { GPU_FIGURE_NAMES, GPU_FIGURES, type GpuFigure, type GpuResult } from '../../../shared/facts/gpu-tests.ts';
import { plural } from '../../../shared/text.ts';
import { type Metric, measuredAs, type Value } from '../../engine/model/metric.ts';
import { hitchOf, type Measured, wasCancelled } from '../bench/history.ts';
import { defineCodes } from '../check.ts';
import { type Attempt, attemptId, type GpuTask } from '../evidence.ts';

export const gpuCodes = defineCodes({
  'gpu.worker': {
    meaning: 'The GPU worker could not run the test, so nothing was measured',
    remedy: 'Mend the cause that the message names, and run again.',
  },
  'gpu.wrong-data': {
    meaning: 'A GPU changed data in its memory or in a copy, or gave different results for the same matrix products',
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

/** The GPU itself went wrong in the middle of the work, as opposed to a library or a setting. */
export const isCrash = (message: string | null | undefined): boolean =>
  /CUDA_ERROR_(\w+_UNCORRECTABLE|ILLEGAL_\w+|HARDWARE_STACK_ERROR|MISALIGNED_ADDRESS|INVALID_(ADDRESS_SPACE|PC)|LAUNCH_FAILED|CONTAINED)|cuBLAS status 13/.test(
    message ?? '',
  );

export interface GpuMeasured extends Measured {
  pciAddress: string;
}

export const isGpuAttempt = (attempt: Attempt): attempt is Attempt<GpuTask> => attempt.task.kind === 'gpu';

const RATES: GpuFigure[] = [
  'toGpuGBps',
  'fromGpuGBps',
  'withinGpuGBps',
  'toNextGpuGBps',
  'burstTFLOPS',
  'sustainedTFLOPS',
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

/** One account for each GPU of the attempt. */
export const measureGpus = cachedBy((attempt: Attempt<GpuTask>): GpuMeasured[] => {
  const result = required(attempt.results[0], 'the node');
  const { value, error } = result.facts.gpuTests ?? {};
  return attempt.task.members[0].gpus.map(({ pciAddress }) => {
    const own = value?.gpus.find((gpu) => gpu.pciAddress === pciAddress);
    const symptom = own?.ending === 'timeout' ? 'hang' : isCrash(own?.message) ? 'error' : null;
    const hitches = hitchOf(
      result,
      () => error?.message ?? (own?.result || symptom ? null : (own?.message ?? 'it gave no result')),
    );
    const wrong = own?.result?.wrongValues ?? 0;
    return {
      id: attemptId(attempt),
      attempt,
      nodes: [result.node],
      pciAddress,
      usable: hitches.length === 0 && !wasCancelled(attempt),
      hitches,
      trouble:
        wrong > 0
          ? { symptom: 'wrong-data', detail: plural(wrong, 'wrong value') }
          : symptom && { symptom, detail: own?.message ?? '' },
      values: own?.result ? gpuValuesOf(own.result).map((each) => ({ ...each, part: pciAddress })) : [],
    };
  });
});
