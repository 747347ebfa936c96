import { isPresent } from '../../../shared/collections.ts';
import type { Finding, Severity } from '../../../shared/finding.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { median, percentile } from '../../../shared/stats.ts';
import { type Level, scoreOf } from '../locate/level.ts';
import { outlierFloor } from '../locate/outliers.ts';
import type { Cohort } from '../model/check.ts';
import type { GroupFigure } from '../model/digest.ts';
import type { Metric, Value } from '../model/metric.ts';
import type { CheckOutcome, FindingDetails } from '../model/outcome.ts';
import { isProvisional, type Profile } from '../model/profile.ts';
import type { Limit, Measured, Reading, Symptom } from '../model/reading.ts';

// What every benchmark shares: holding its figures against limits, and saying what fell short.

export function profileFloor(profile: Profile, path: string, figure: string, value: number | undefined): Limit[] {
  return value === undefined ? [] : [{ figure, value, basis: 'profile', provisional: isProvisional(profile, path) }];
}

/** A share may be unconfirmed, but no healthy fabric gives less than this part of it. */
const FIRM_PART = 0.5;

/** A share of what the links carry. Where that is more than `mostGBps`, which the GPUs cannot pass, it is a share of that. */
export function shareFloors(
  profile: Profile,
  path: string,
  figure: string,
  share: number | undefined,
  linksGBps: number,
  mostGBps = Infinity,
): Limit[] {
  if (!share || !linksGBps) return [];
  const reachable = share * Math.min(linksGBps, mostGBps);
  const stated = profileFloor(profile, path, figure, share * linksGBps > mostGBps ? reachable : share * linksGBps);
  return stated.flatMap((limit) =>
    limit.provisional
      ? [limit, { ...limit, value: FIRM_PART * reachable, provisional: false, name: 'least floor' }]
      : limit,
  );
}

export const profileCeiling: typeof profileFloor = (...args) =>
  profileFloor(...args).map((limit) => ({ ...limit, ceiling: true }));

/** Below this, a figure stands out from those of like parts. */
export const peerFloor = (figure: string, alike: readonly Measured[]): Limit => ({
  figure,
  value: outlierFloor(valuesOf(alike, figure)),
  basis: 'peers',
  provisional: false,
});

/** The same where less is better. */
export function peerCeiling(figure: string, alike: readonly Measured[]): Limit[] {
  const floor = outlierFloor(valuesOf(alike, figure).map((value) => 1 / value));
  return floor > 0 ? [{ figure, value: 1 / floor, basis: 'peers', provisional: false, ceiling: true }] : [];
}

export const valuesOf = (measured: readonly Measured[], wanted: string): number[] =>
  measured.map(({ values }) => values.find(({ figure }) => figure === wanted)?.value).filter(isPresent);

const share = ({ value: { value }, limit }: { value: Value; limit: Limit }) =>
  limit.ceiling ? limit.value / value : value / limit.value;

/** The figures that miss a limit: those past a firm one first, and the furthest first among those. */
export function shortfallsOf(values: readonly Value[], limits: readonly Limit[]): { value: Value; limit: Limit }[] {
  const missed = [];
  for (const limit of limits)
    for (const value of values)
      if (value.figure === limit.figure && share({ value, limit }) < 1) missed.push({ value, limit });
  return missed.sort((a, b) => Number(a.limit.provisional) - Number(b.limit.provisional) || share(a) - share(b));
}

/** The slowest operations of one measurement, against the usual one. */
const JITTERY = 1.5;

export function readingOf(measured: Measured, limits: readonly Limit[]): Reading {
  const [shortfall = null] = shortfallsOf(measured.values, limits);
  const { id, nodes, trouble, attempt } = measured;
  const { alone = true, soloOnUplink = false } = attempt.task;
  const symptom = trouble?.symptom ?? (shortfall && !shortfall.limit.provisional ? 'slow' : null);
  let nearest: Reading['nearest'] = null;
  for (const limit of limits)
    for (const value of measured.values)
      if (
        value.figure === limit.figure &&
        !limit.provisional &&
        share({ value, limit }) < (nearest ? share(nearest) : Infinity)
      )
        nearest = { value, limit };
  const score = scoreOf(trouble ? 0 : nearest ? share(nearest) : Infinity);
  const jittery = measured.sizes?.some(({ p50Us, p99Us }) => p99Us > JITTERY * p50Us) ?? false;
  return { id, nodes, symptom, alone, soloOnUplink, score, jittery, measured, nearest, shortfall, limits };
}

/** What a later run needs, to tell whether it has cleared this outcome, or whether this one has cleared an earlier. */
export function floorsOf(readings: readonly Reading[]): Pick<CheckOutcome, 'bar' | 'figures'> {
  const missed = readings.findLast(({ symptom }) => symptom === 'slow')?.shortfall?.limit;
  const good = readings.findLast(({ symptom }) => symptom === null);
  const figures = (good?.measured.values ?? []).map(({ figure, value }) => {
    const held = good?.limits.filter((limit) => limit.figure === figure && !limit.provisional && limit.value > 0) ?? [];
    return [figure, { value, heldTo: held.map(({ basis }) => basis) }];
  });
  const floor =
    missed && !missed.ceiling ? { figure: missed.figure, basis: missed.basis, value: missed.value } : undefined;
  return { ...(floor && { bar: floor }), figures: Object.fromEntries(figures) };
}

const rounded = (value: number) => Number(value.toPrecision(4));

export function describeLimit({ basis, builtIn, provisional, ceiling, value, name }: Limit): string {
  const kind = name ?? (ceiling ? 'limit' : 'floor');
  const whose =
    basis === 'peers'
      ? `the ${kind} set by the other nodes`
      : builtIn
        ? `the ${kind}`
        : `the profile's ${provisional ? 'provisional ' : ''}${kind}`;
  return `${ceiling ? 'over' : 'below'} ${whose} of ${rounded(value)}`;
}

/** What happened, in a few words. */
export function summaryOf({ measured, shortfall }: Reading): string {
  const value = shortfall?.value ?? measured.values[0];
  return measured.trouble?.detail ?? (value ? `${value.label} at ${rounded(value.value)} ${value.unit}` : 'it worked');
}

export function evidenceOf(readings: readonly Reading[]): string[] {
  return readings.map((reading) => {
    const { rail } = reading.measured.attempt.task;
    return `attempt ${reading.id}: ${compressHostlist(reading.nodes)}${rail === undefined ? '' : ` on rail ${rail}`}: ${summaryOf(reading)}`;
  });
}

/** The middle one of the readings' shortfalls in the last figure that fell short, as the figures of a finding. */
export function shortfallDetails(readings: readonly Reading[], subject: string): FindingDetails | null {
  const all = readings.flatMap(({ shortfall }) => shortfall ?? []);
  const alike = all
    .filter(({ value }) => value.figure === all.at(-1)?.value.figure)
    .sort((a, b) => a.value.value - b.value.value);
  const middle = alike[alike.length >> 1];
  if (!middle) return null;
  const { value, label, unit } = middle.value;
  const message = `${subject} reaches ${rounded(value)} ${unit} in ${label}, ${describeLimit(middle.limit)}`;
  return {
    observed: rounded(value),
    expected: rounded(middle.limit.value),
    unit,
    message,
    evidence: evidenceOf(readings),
  };
}

/** A score in the unit of the figure that these readings are nearest a limit in. */
export function figureAt(score: number, readings: readonly Reading[]): number | undefined {
  const limit = readings.findLast(({ nearest }) => nearest)?.nearest?.limit;
  return limit && rounded(limit.value * Math.exp(limit.ceiling ? -score : score));
}

/** Of a part whose range takes in its limit. */
export function marginalDetails(
  { low, mid, high }: Level,
  readings: readonly Reading[],
  subject: string,
): FindingDetails {
  const nearest = readings.findLast((reading) => reading.nearest)?.nearest;
  if (!nearest) return badnessDetails(readings, subject);
  const { value, limit } = nearest;
  const range = [low, high].map((score) => figureAt(score, readings) ?? 0).sort((a, b) => a - b);
  return {
    observed: figureAt(mid, readings),
    expected: rounded(limit.value),
    unit: value.unit,
    message: `${subject} reaches ${range.join(' to ')} ${value.unit} in ${value.label}, so it may be ${describeLimit(limit)}`,
    evidence: evidenceOf(readings),
  };
}

const SYMPTOM_WORDS = {
  slow: 'are slow',
  hang: 'never finish',
  error: 'end in an error',
  'wrong-data': 'return wrong values',
};

/** `subject` is plural, such as "its collectives". */
export function symptomDetails(symptom: Symptom, subject: string, readings: readonly Reading[]): FindingDetails {
  const example = readings.find((reading) => reading.symptom === symptom);
  return {
    message: `${subject} ${SYMPTOM_WORDS[symptom]}${example ? ` (${summaryOf(example)})` : ''}`,
    ...(example?.measured.trouble?.remedy && { remedy: example.measured.trouble.remedy }),
    evidence: evidenceOf(readings),
  };
}

/** The details of readings that went badly, whichever way. */
export function badnessDetails(readings: readonly Reading[], subject: string): FindingDetails {
  const trouble = readings.find(({ symptom }) => symptom && symptom !== 'slow')?.symptom;
  return (
    (!trouble && shortfallDetails(readings, subject)) ||
    symptomDetails(trouble ?? 'slow', `the tests of ${subject}`, readings)
  );
}

/** The figure that `shortfallDetails` tells of. */
export const shortMetricOf = (readings: readonly Reading[]): Metric | undefined =>
  readings.findLast(({ shortfall }) => shortfall)?.shortfall?.value;

/** Each group stands for the median of its readings. */
export function groupFigureOf(
  { figure, label: title, unit, better }: Metric,
  nodeCount: number,
  groups: readonly (readonly Reading[])[],
  limits: readonly Limit[],
): Omit<GroupFigure, 'check'> {
  const values = groups.map((own) =>
    median(
      valuesOf(
        own.map(({ measured }) => measured),
        figure,
      ),
    ),
  );
  const at = (part: number) => rounded(percentile(values, better === 'less' ? 1 - part : part));
  return {
    title,
    unit,
    nodeCount,
    groups: groups.length,
    lowerIsBetter: better === 'less',
    reached: values.length > 0 && !values.some(Number.isNaN) ? { worst: at(0), median: at(0.5), best: at(1) } : null,
    limits: limits.flatMap(({ value, basis, provisional, ...limit }) =>
      limit.figure === figure ? { value, basis, provisional } : [],
    ),
  };
}

export type Place = Pick<Finding, 'part' | 'rail'>;

/** What the readings hold against a part. A benchmark gives it its code. */
export interface Fault {
  cohort: Cohort;
  node: string;
  symptom: Symptom;
  severity: Severity;
  details: FindingDetails;
  readings: readonly Reading[];
}
