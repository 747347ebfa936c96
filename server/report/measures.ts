import { append, groupBy } from '../../shared/collections.ts';
import { median, percentile } from '../../shared/stats.ts';
import type { Value } from '../judge/bench/history.ts';
import type { BenchReading } from '../judge/bench/readings.ts';
import type { Cohort } from '../judge/check.ts';
import { isNcclAttempt, measure, P99 } from '../judge/nccl/measurement.ts';
import { isRailPart, railPart } from '../judge/rails.ts';
import { isGood } from '../locate/symptom.ts';
import type { MeasureInfo, PairMap, Sweep } from './digest-schema.ts';
import type { Benchmark } from './readings.ts';
import { limitsOn } from './readings.ts';

const networkOf = ({ measured: { attempt } }: BenchReading) => ('network' in attempt.task ? attempt.task.network : '');
const railOf = ({ measured: { attempt } }: BenchReading) =>
  attempt.task.rail === undefined ? '' : railPart(attempt.task.rail);

interface Sighting {
  value: number;
  wentWell: boolean;
}

/** One benchmark's measures, each node's figure for each, and the pairs behind them. */
export function measuresOf(cohort: Cohort, benchmark: Benchmark) {
  const { check, readings } = benchmark;
  const infos = new Map<string, MeasureInfo & { label: string }>();
  const sightings = new Map<string, Sighting[]>();

  for (const reading of readings) {
    for (const value of reading.measured.values) {
      const id = [check, networkOf(reading), value.figure].filter(Boolean).join('/');
      const info = infos.get(id) ?? infoOf(id, cohort, benchmark, reading, value);
      infos.set(id, info);
      // A retest has no sweep, so its p99 is that of another size.
      if (value.figure === P99 && value.label !== info.label) continue;
      for (const node of reading.nodes)
        append(sightings, `${node}\n${id}\n${railOf(reading)}`, { value: value.value, wentWell: isGood(reading) });
    }
  }

  const samples = [...sightings].map(([key, seen]) => {
    const [node = '', id = '', part = ''] = key.split('\n');
    const failed = cohort
      .outcomesOf(node, check)
      .some((each) => each.result === 'fail' && (!isRailPart(each.part) || each.part === part));
    // A pair is as slow as its worse end, so the bad pairs stand for a port only if it took the blame.
    const own = seen.filter(({ wentWell }) => wentWell !== failed);
    return { node, id, part, value: median((own.length > 0 ? own : seen).map(({ value }) => value)) };
  });
  const measures = [...infos.values()].map(({ label: _, ...info }) => info);
  return { measures, samples, pairMaps: pairMapsOf(benchmark, measures) };
}

function infoOf(id: string, cohort: Cohort, { check, title }: Benchmark, reading: BenchReading, value: Value) {
  const { figure, label, unit } = value;
  const network = networkOf(reading);
  return {
    id,
    check,
    figure,
    label,
    title: `${network ? `The ${network} network` : title}: ${label}`,
    unit,
    profile: cohort.profile.name,
    lowerIsBetter: unit === 'us' || reading.limits.some((limit) => limit.figure === figure && limit.ceiling),
    limits: limitsOn(figure, reading),
  };
}

/** Of each lane's first measure, which is its bandwidth wherever that was measured. */
function pairMapsOf({ check, readings }: Benchmark, measures: MeasureInfo[]): PairMap[] {
  const pairs = readings.filter(({ nodes }) => nodes.length === 2);
  return [...groupBy(pairs, (reading) => networkOf(reading) || railOf(reading))].flatMap(([lane, own]) => {
    const network = own[0] ? networkOf(own[0]) : '';
    const info = measures.find(({ id, figure }) => id === [check, network, figure].filter(Boolean).join('/'));
    if (!info) return [];
    return {
      measure: info.id,
      profile: info.profile,
      lane,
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
export function sweepsOf(title: string, readings: readonly BenchReading[]): Sweep[] {
  const figures = readings.flatMap(({ measured: { attempt } }) => {
    const own = isNcclAttempt(attempt) ? measure(attempt).figures : [];
    return own.some(({ sizeBytes }) => sizeBytes !== own[0]?.sizeBytes) ? own : [];
  });
  return [...groupBy(figures, ({ collective }) => collective)].flatMap(([collective, own]) => {
    const points = [...groupBy(own, ({ sizeBytes }) => sizeBytes)].map(([sizeBytes, atSize]) => {
      const values = atSize.map(({ busbwGBps }) => busbwGBps);
      return { sizeBytes, min: percentile(values, 0), median: median(values), max: percentile(values, 1) };
    });
    // One rank has no bus bandwidth.
    return points.some(({ max }) => max > 0) ? [{ title, collective, points }] : [];
  });
}
