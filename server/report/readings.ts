import { unique } from '../../shared/collections.ts';
import type { BenchReading, Limit } from '../judge/bench/readings.ts';
import type { Cohort } from '../judge/check.ts';
import { checksOfRun } from '../judge/checks/index.ts';
import type { MeasureLimit } from './digest-schema.ts';

export interface Benchmark {
  check: string;
  title: string;
  readings: readonly BenchReading[];
}

/** Every benchmark that measures nodes one by one or in pairs, with the limits that its readings were held to. */
export function benchmarksIn(cohort: Cohort): Benchmark[] {
  return checksOfRun(cohort.profile, cohort.spec).flatMap(({ id, chart }) => {
    const readings = chart?.readings(cohort) ?? [];
    return chart && readings.length > 0 ? [{ check: id, title: chart.title, readings }] : [];
  });
}

/** Limits may differ from slot to slot. The loosest of each kind is shown, so that no good part is drawn past one. */
export function limitsAcross(figure: string, readings: readonly BenchReading[]): MeasureLimit[] {
  const loosest = new Map<string, Limit>();
  const kindOf = ({ basis, provisional }: Limit) => (provisional ? 'provisional' : basis);
  const isLooser = (a: Limit, b: Limit) => (a.ceiling ? a.value > b.value : a.value < b.value);
  for (const limits of unique(readings.map((reading) => reading.limits))) {
    const own = limits.filter((limit) => limit.figure === figure && limit.value > 0);
    for (const limit of own) {
      const isMoot = own.some((other) => kindOf(other) === kindOf(limit) && isLooser(limit, other));
      const known = loosest.get(kindOf(limit));
      if (!isMoot && (!known || isLooser(limit, known))) loosest.set(kindOf(limit), limit);
    }
  }
  return [...loosest.values()].map(({ value, basis, provisional }) => ({
    value: Number(value.toPrecision(4)),
    basis,
    provisional,
  }));
}
