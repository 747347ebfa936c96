import { groupBy, unique } from '../../shared/collections.ts';
import { peerFloor, readingOf, valuesOf } from '../judge/bench/readings.ts';
import { checkWithId } from '../judge/checks/index.ts';
import { measureAttempt } from '../judge/task-kinds.ts';
import { outlierFloor } from '../locate/outliers.ts';
import type { ReadOnlyStore } from '../store/read-only.ts';
import { specIn } from './load.ts';
import { measureIdOf, pairMapsOf } from './measures.ts';
import type { PairsOf, ReportMeasure } from './model.ts';

const CHECK_OF_TASK: Record<string, string> = { nccl: 'rail', rdma: 'rdma.write', ip: 'ip' };

/** The pairs of a large run that is under way, held only against each other. Judging all its evidence would take too long to watch. */
export function pairsSoFar(store: ReadOnlyStore, id: string): PairsOf {
  const { nodes, topology } = specIn(store, id);
  const measured = ['pairs', 'retest']
    .flatMap((stage) => store.acceptance.runs.attemptsIn(id, { stage }))
    .flatMap(({ round, index }) => store.evidence.attempt(id, round, index)?.attempt ?? [])
    .flatMap((attempt) => measureAttempt(attempt) ?? [])
    .filter(({ usable }) => usable);

  const benchmarks = [...groupBy(measured, ({ attempt }) => attempt.task.kind)].flatMap(([check, own]) => {
    const [value] = own.flatMap(({ values }) => values);
    const title = checkWithId(CHECK_OF_TASK[check] ?? '')?.chart?.title;
    if (!value || !title) return [];
    const { figure, label, unit, better, isNoisy } = value;
    const lowerIsBetter = better === 'less';
    const limits = lowerIsBetter || isNoisy ? [] : [peerFloor(figure, outlierFloor(valuesOf(own, figure)))];
    const readings = own.map((each) => readingOf(each, limits));
    const infos = unique(readings.map((reading) => measureIdOf(check, reading, figure))).map(
      (measure): ReportMeasure => ({
        id: measure,
        check,
        figure,
        title: `${title}: ${label}`,
        unit,
        profile: '',
        lowerIsBetter,
        limits: [],
        values: {},
      }),
    );
    return { infos, maps: pairMapsOf({ check, title: check, readings }, infos) };
  });
  return {
    kind: 'run',
    pairsRun: id,
    measures: benchmarks.flatMap(({ infos }) => infos),
    pairMaps: benchmarks.flatMap(({ maps }) => maps),
    nodes: [],
    fabric: [],
    inventory: nodes.map((node) => ({
      node,
      profile: '',
      leaf: topology[node]?.[0] ?? null,
      cpu: null,
      memoryGiB: null,
      versions: {},
      parts: [],
    })),
  };
}
