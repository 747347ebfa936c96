import { groupBy, unique } from '../../shared/collections.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { measureIdOf, pairMapsOf } from '../engine/digest/measures.ts';
import { peerFloor, readingOf } from '../engine/kit/readings.ts';
import { isBenchAttempt } from '../engine/model/run.ts';
import type { ReadOnlyStore } from '../store/store.ts';
import { specIn } from './load.ts';
import type { PairsOf, ReportMeasure } from './model.ts';

/** The pairs of a large run that is under way, held only against each other. Judging all its evidence would take too long to watch. */
export function pairsSoFar(store: ReadOnlyStore, id: string): PairsOf {
  const { nodes, topology } = specIn(store, id);
  const measured = ['pairs', 'retest']
    .flatMap((stage) => store.acceptance.runs.attemptsIn(id, { stage }))
    .flatMap(({ round, index }) => store.evidence.attempt(id, round, index)?.attempt ?? [])
    .filter(isBenchAttempt)
    .flatMap((attempt) => CATALOGUE.kindOf(attempt.task).measure(attempt))
    .filter(({ usable }) => usable);

  const benchmarks = [...groupBy(measured, ({ attempt }) => attempt.task.check ?? '')].flatMap(([check, own]) => {
    const [value] = own.flatMap(({ values }) => values);
    const title = CATALOGUE.benchmarks.find(({ id }) => id === check)?.chart?.title;
    if (!value || !title) return [];
    const { figure, label, unit, better, isNoisy } = value;
    const lowerIsBetter = better === 'less';
    const limits = lowerIsBetter || isNoisy ? [] : [peerFloor(figure, own)];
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
