import { groupBy } from '../../../shared/collections.ts';
import type { GpuFigure, GpuTest } from '../../../shared/facts/gpu-tests.ts';
import type { Finding } from '../../../shared/finding.ts';
import { outlierFloor } from '../../locate/outliers.ts';
import { concludeSolo, type SoloConclusion } from '../../locate/solo.ts';
import { historyOf } from '../bench/history.ts';
import { type BenchReading, peerFloor, readingOf, valuesOf } from '../bench/readings.ts';
import type { Cohort } from '../check.ts';
import { limitsOn } from './limits.ts';
import { gpuCodes, isGpuAttempt, measureGpus } from './measurement.ts';

/** These depend only on the GPU. */
const BY_MODEL: GpuFigure[] = ['withinGpuGBps', 'sustainedTFLOPS'];
/** These depend on its slot too, so they are compared only with the same slot of other nodes. */
const BY_SLOT: GpuFigure[] = ['toGpuGBps', 'fromGpuGBps', 'toNextGpuGBps'];

export interface GpuAnalysis {
  /** By node, then by PCI address. */
  conclusions: Map<string, Map<string, SoloConclusion<BenchReading>>>;
  dropped: Map<string, Finding>;
  someoneWorks: boolean;
}

function analyse(cohort: Cohort, test: GpuTest): GpuAnalysis {
  const all = cohort.attempts
    .filter(isGpuAttempt)
    .flatMap((attempt) => (attempt.task.test === test ? measureGpus(attempt) : []));
  const { usable, dropped } = historyOf(all, (details) => gpuCodes.error('gpu.worker', details));
  const byGpu = groupBy(usable, ({ nodes, pciAddress }) => `${nodes[0]} ${pciAddress}`);
  const gpus = cohort.nodes.flatMap((node) =>
    (cohort.factsOf(node).gpus?.value?.gpus ?? []).map(({ model, pciAddress }) => ({
      node,
      model,
      slot: pciAddress ?? '',
      own: byGpu.get(`${node} ${pciAddress}`) ?? [],
    })),
  );

  const conclusions: GpuAnalysis['conclusions'] = new Map(cohort.nodes.map((node) => [node, new Map()]));
  const floorsOf = (alike: typeof gpus, figures: GpuFigure[]) => {
    const firsts = alike.flatMap(({ own }) => own[0] ?? []);
    return figures.map((figure) => peerFloor(figure, outlierFloor(valuesOf(firsts, figure))));
  };
  for (const ofModel of groupBy(gpus, ({ model }) => model).values()) {
    const modelFloors = floorsOf(ofModel, BY_MODEL);
    for (const inSlot of groupBy(ofModel, ({ slot }) => slot).values()) {
      const floors = [...modelFloors, ...floorsOf(inSlot, BY_SLOT)];
      for (const { node, slot, own } of inSlot) {
        const readings = own.map((each) =>
          readingOf(each, [...limitsOn(test, cohort.profile, each.values), ...floors]),
        );
        conclusions.get(node)?.set(slot, concludeSolo(readings));
      }
    }
  }
  return { conclusions, dropped, someoneWorks: usable.some(({ trouble }) => !trouble) };
}

/** Each test of each GPU by itself, against the profile and against GPUs like it. For `cohort.memo`. */
export const GPU_ANALYSES: Record<GpuTest, (cohort: Cohort) => GpuAnalysis> = {
  copies: (cohort) => analyse(cohort, 'copies'),
  matrix: (cohort) => analyse(cohort, 'matrix'),
  memory: (cohort) => analyse(cohort, 'memory'),
};

export const GPU_CHECKS: Record<GpuTest, string> = {
  copies: 'gpu.copies',
  matrix: 'gpu.matrix',
  memory: 'gpu.pattern',
};
