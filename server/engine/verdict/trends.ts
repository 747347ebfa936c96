import { z } from 'zod';
import { groupsOf, isPresent } from '../../../shared/collections.ts';
import type { Finding } from '../../../shared/finding.ts';
import { median, roundTo } from '../../../shared/stats.ts';
import { benchCodes } from '../kit/codes.ts';
import { outcome, TREND_CHECK } from '../model/outcome.ts';
import { railOfKey, WHOLE_NODE } from '../model/part.ts';
import { type NodeRecord, withOutcomes } from './record.ts';

// A part that gets slower from run to run, while its like do not.

/** The first runs set what is usual for a part, and the last ones must all be below that. */
const [USUAL_RUNS, LEAST_USUAL_RUNS, LOW_RUNS] = [8, 3, 2];
const LEAST_LOSS = 0.03;
/** Three standard deviations, in bends between three runs in a row, which a steady decline does not add to. */
const NOISE_BENDS = 1.8;

/** One node's rates in one run. */
export interface TrendRow {
  run: string;
  atMs: number;
  /** Rows are compared only while this is the same: its parts, their software and its profile. */
  build: string;
  figures: { measure: string; title: string; unit: string; part: string; value: number; peers: number | null }[];
}

export const trendSchema = z
  .object({
    measure: z.string(),
    title: z.string(),
    unit: z.string(),
    part: z.string().describe('Such as "rail 3"; empty for the node as a whole'),
    points: z
      .array(
        z.object({
          run: z.string(),
          at: z.iso.datetime(),
          value: z.number(),
          peers: z.number().nullable().describe("The median of that part on the run's nodes"),
        }),
      )
      .describe('The oldest first'),
  })
  .meta({ id: 'Trend' });
export type Trend = z.infer<typeof trendSchema>;

export function trendsIn(rows: readonly TrendRow[]): Trend[] {
  const alike = rows.slice(rows.findLastIndex(({ build }) => build !== rows.at(-1)?.build) + 1);
  const all = alike.flatMap(({ run, atMs, figures }) => figures.map((each) => ({ ...each, run, atMs })));
  return groupsOf(all, ({ measure, part }) => `${measure} ${part}`).map((own) => {
    const { measure, title, unit, part } = own[0];
    const points = own.map(({ run, atMs, value, peers }) => ({ run, at: new Date(atMs).toISOString(), value, peers }));
    return { measure, title, unit, part, points };
  });
}

/** As shares of the figure. */
function bendsIn({ points }: Trend): number[] {
  const values = points.map(({ value }) => value);
  const usual = median(values) || 1;
  return values.slice(2).map((value, at) => Math.abs(value - 2 * (values[at + 1] ?? 0) + (values[at] ?? 0)) / usual);
}

/** A few runs say little of one part's noise, so that of the node's like parts counts where it is more. */
function sinkingIn(trend: Trend, noiseOfAlike: number): Finding | null {
  const { title, unit, part, points: all } = trend;
  const points = all.filter(({ peers }) => peers);
  const [early, late] = [points.slice(0, -LOW_RUNS).slice(0, USUAL_RUNS), points.slice(-LOW_RUNS)];
  const last = late.at(-1);
  if (!last || early.length < LEAST_USUAL_RUNS) return null;
  const noise = Math.max(median(bendsIn(trend)), noiseOfAlike);
  const loss = Math.max(LEAST_LOSS, NOISE_BENDS * noise);
  const hasSunk = (share: number, figureOf: (point: Trend['points'][number]) => number) =>
    late.every((point) => figureOf(point) < (1 - share) * median(early.map(figureOf)));
  // Its peers have noise of their own, and need only show that the fall is not theirs too.
  if (!hasSunk(loss, ({ value }) => value) || !hasSunk(loss / 2, ({ value, peers }) => value / (peers ?? value)))
    return null;
  const [observed, expected] = [last.value, median(early.map(({ value }) => value))].map((value) => roundTo(value, 2));
  const rail = railOfKey(part);
  return benchCodes.warn('trend.sinking', {
    ...(part && { part }),
    ...(rail && { rail: Number(rail) }),
    observed,
    expected,
    unit,
    message: `${part || 'the node'} has sunk from ${expected} to ${observed} ${unit} since ${early[0]?.at.slice(0, 10)}, and its like have not (${title})`,
    evidence: late.map(({ run }) => `run ${run}`),
  });
}

/** One warning for each part. It is returned as it is where there is none, and was none. */
export function applyTrends(record: NodeRecord, rows: readonly TrendRow[], atMs: number): NodeRecord {
  const sinking = groupsOf(trendsIn(rows), ({ measure }) => measure)
    .flatMap((alike) => {
      const noise = median(alike.flatMap(bendsIn));
      return alike.map((trend) => sinkingIn(trend, noise));
    })
    .filter(isPresent);
  const others = record.outcomes.filter(({ check }) => check !== TREND_CHECK);
  if (sinking.length === 0 && others.length === record.outcomes.length) return record;
  const findings = groupsOf(sinking, ({ part }) => part).map(([first]) => first);
  const own = findings.length > 0 ? [{ ...outcome(findings, WHOLE_NODE), check: TREND_CHECK, run: null, atMs }] : [];
  return withOutcomes(record, [...others, ...own], atMs);
}

export const sinkingPartsOf = ({ outcomes }: NodeRecord): string[] =>
  outcomes.flatMap(({ check, findings }) => (check === TREND_CHECK ? findings.map(({ part = '' }) => part) : []));
