import { append, groupBy, isPresent, unique } from '../../../shared/collections.ts';
import { median, percentile } from '../../../shared/stats.ts';
import { confirmedSymptom, isGood } from '../locate/symptom.ts';
import { type Cohort, isBenchmark } from '../model/check.ts';
import type { MeasureInfo, MeasureLimit, PairMap, Sweep } from '../model/digest.ts';
import type { Value } from '../model/metric.ts';
import { partName, railName } from '../model/part.ts';
import type { Limit, Reading } from '../model/reading.ts';

export interface Chart {
  check: string;
  title: string;
  readings: readonly Reading[];
}

/** Every benchmark that measures nodes one by one or in pairs, with the limits that its readings were held to. */
export function chartsIn(cohort: Cohort): Chart[] {
  return cohort.checks.filter(isBenchmark).flatMap(({ id, chart }) => {
    const readings = chart?.readings(cohort) ?? [];
    return chart && readings.length > 0 ? [{ check: id, title: chart.title, readings }] : [];
  });
}

/** Limits may differ from slot to slot. The loosest of each kind is shown, so that no good part is drawn past one. */
export function limitsAcross(figure: string, readings: readonly Reading[]): MeasureLimit[] {
  const loosest = new Map<string, Limit>();
  const kindOf = ({ basis, provisional }: Limit) => (provisional ? 'provisional' : basis);
  const isLooser = (a: Limit, b: Limit) => (a.ceiling ? a.value > b.value : a.value < b.value);
  for (const limits of unique(readings.map((reading) => reading.limits))) {
    const own = limits.filter((limit) => limit.figure === figure && (limit.value > 0 || limit.ceiling));
    for (const limit of own) {
      const isMoot = own.some((other) => kindOf(other) === kindOf(limit) && isLooser(limit, other));
      const known = loosest.get(kindOf(limit));
      if (!isMoot && (!known || isLooser(limit, known))) loosest.set(kindOf(limit), limit);
    }
  }
  return [...loosest.values()].map(({ value, basis, provisional, builtIn }) => ({
    value: Number(value.toPrecision(4)),
    basis,
    provisional,
    ...(builtIn && { builtIn }),
  }));
}

const networkOf = ({ measured: { attempt } }: Reading) => attempt.task.network ?? '';
const railOf = ({ measured: { attempt } }: Reading) =>
  attempt.task.rail === undefined ? '' : railName(attempt.task.rail);

export const measureIdOf = (check: string, reading: Reading | undefined, figure: string): string =>
  [check, reading && networkOf(reading), figure].filter(Boolean).join('/');

export interface NodeMeasure {
  info: MeasureInfo;
  /** By node, and then by rail or part. */
  values: Map<string, Record<string, number>>;
}

/** One benchmark's measures, with each node's figures. */
export function* measuresOf(cohort: Cohort, { check, title, readings: all }: Chart): Generator<NodeMeasure> {
  for (const [network, readings] of groupBy(all, networkOf)) {
    const firsts = new Map<string, Value>();
    for (const { measured } of readings)
      for (const value of measured.values) if (!firsts.has(value.figure)) firsts.set(value.figure, value);
    const ports = portsIn(cohort, check, readings);

    for (const { figure, label, unit, better, isAlwaysShown } of firsts.values()) {
      const limits = limitsAcross(figure, readings);
      if (limits.length === 0 && !better && !isAlwaysShown) continue;
      const values: NodeMeasure['values'] = new Map();
      // By label too: a retest has no sweep, so its p99 is that of another size.
      const isWanted = (value: Value) => value.figure === figure && value.label === label;
      for (const { node, part, own } of ports) {
        const seen = own.map(({ measured }) => measured.values.find(isWanted)?.value).filter(isPresent);
        const value = seen.length > 1 ? median(seen) : seen[0];
        if (value === undefined) continue;
        const byPart = values.get(node) ?? {};
        byPart[part] = value;
        values.set(node, byPart);
      }
      const info = {
        id: measureIdOf(check, readings[0], figure),
        check,
        figure,
        title: `${network ? `The ${network} network` : title}: ${label}`,
        unit,
        profile: cohort.profile.name,
        lowerIsBetter:
          better === 'less' || (readings[0]?.limits.some((limit) => limit.figure === figure && limit.ceiling) ?? false),
        limits,
      };
      yield { info, values };
    }
  }
}

/** The readings that stand for each node, rail or GPU. */
function portsIn(cohort: Cohort, check: string, readings: readonly Reading[]) {
  const ports = new Map<string, Reading[]>();
  for (const reading of readings) {
    const { rail, part = railOf(reading) } = reading.measured.values[0] ?? {};
    if (reading.measured.values.length > 0)
      for (const node of reading.nodes)
        append(ports, `${node}\n${rail === undefined ? part : railName(rail)}`, reading);
  }
  return [...ports].map(([key, all]) => {
    const [node = '', part = ''] = key.split('\n');
    if (all.every(({ nodes }) => nodes.length === 1)) return { node, part, own: all };
    // A pair is as slow as its worse end, so the bad pairs stand for a port only if it took the blame.
    const failed = cohort
      .outcomesOf(node, check)
      .some((each) => each.result === 'fail' && (each.part.kind !== 'rail' || partName(each.part) === part));
    // One that failed for wrong data is not to blame for a slow pair either.
    const isBroken = failed && (confirmedSymptom(all) ?? 'slow') !== 'slow';
    const own = all.filter((reading) => (isBroken ? !reading.shortfall : isGood(reading) !== failed));
    return { node, part, own: own.length > 0 ? own : all };
  });
}

/** Of each network's first measure, which is its bandwidth wherever that was measured. */
export function pairMapsOf({ check, readings }: Chart, measures: readonly MeasureInfo[]): PairMap[] {
  const pairs = readings.filter(({ nodes }) => nodes.length === 2);
  return [...groupBy(pairs, (reading) => networkOf(reading) || railOf(reading))].flatMap(([network, own]) => {
    const info = measures.find(({ id, figure }) => id === measureIdOf(check, own[0], figure));
    if (!info) return [];
    return {
      measure: info.id,
      profile: info.profile,
      lane: network,
      pairs: own.map(({ id, nodes, measured, symptom }) => ({
        attempt: id,
        nodes: [...nodes],
        value: measured.values.find(({ figure }) => figure === info.figure)?.value ?? null,
        ...(symptom && { symptom }),
      })),
    };
  });
}

/** Bus bandwidth against message size, for each collective that the readings swept. */
export function sweepsOf(title: string, readings: readonly Reading[]): Sweep[] {
  const figures = readings.flatMap(({ measured: { sizes = [] } }) =>
    sizes.some(({ sizeBytes }) => sizeBytes !== sizes[0]?.sizeBytes) ? sizes : [],
  );
  return [...groupBy(figures, ({ collective }) => collective)].flatMap(([collective, own]) => {
    const points = [...groupBy(own, ({ sizeBytes }) => sizeBytes)].map(([sizeBytes, atSize]) => {
      const values = atSize.map(({ busbwGBps }) => busbwGBps);
      return { sizeBytes, min: percentile(values, 0), median: median(values), max: percentile(values, 1) };
    });
    // One rank has no bus bandwidth.
    return points.some(({ max }) => max > 0) ? [{ title, collective, points }] : [];
  });
}
