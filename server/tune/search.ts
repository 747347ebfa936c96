import { range } from '../../shared/collections.ts';
import { COLLECTIVES } from '../../shared/collectives.ts';
import { median, roundTo, sum } from '../../shared/stats.ts';
import type { Effect, NcclSettings, Tried } from '../../shared/tuning.ts';
import type { NcclStep } from '../engine/kit/nccl/task.ts';

// Screens every candidate cheaply, and believes only what fresh measurements then confirm.

const MIN_GAIN_PERCENT = 3;
/** Of the rank-sum test, which dips cannot sway as they would a mean. About one chance in 700. */
const MIN_SIGMAS = 3;
/** After so many turns each, the confirmation may end. */
const LOOKS = [8, 12, 16];
const FINALISTS = 4;
/** The shares of the budget by which each part must end. */
const DUE = { screening: 0.45, finals: 0.55, confirming: 0.85 };

/** The time of each step in microseconds, or why the collectives did not finish with right data. */
export type Trial = number[] | { failure: string };

export interface Lab {
  sizesBytes: number[];
  time(settings: NcclSettings, steps: NcclStep[]): Promise<Trial>;
  spentShare(): number;
  announce(stage: string, trials: number): void;
}

interface Entry {
  settings: NcclSettings;
  times: number[][];
  failure?: string;
}

const entryOf = (settings: NcclSettings): Entry => ({ settings, times: [] });
const timesAt = ({ times }: Entry, index: number) => times.flatMap((each) => each[index] ?? []);
const allReduceSteps = ({ sizesBytes }: Lab) =>
  sizesBytes.map((sizeBytes): NcclStep => ({ collective: 'all_reduce', sizeBytes }));
const netGainOf = (effects: Effect[]) => sum(effects.map(({ beforeUs, afterUs }) => Math.log(beforeUs / afterUs)));
const fastest = (times: number[]) => Math.min(...times);

export const settingsText = (settings: NcclSettings): string =>
  Object.entries(settings)
    .map((pair) => pair.join('='))
    .join(' ');

/** The order flips at each turn, so that a drift favours nobody. Nothing can be learnt once the first entry fails. */
async function byTurns(lab: Lab, entries: Entry[], steps: NcclStep[], turns: number, dueShare: number) {
  for (const turn of range(turns))
    for (const entry of turn % 2 === 0 ? entries : entries.toReversed()) {
      if (lab.spentShare() >= dueShare || entries.slice(1).every(({ failure }) => failure)) return;
      if (entry.failure) continue;
      const trial = await lab.time(entry.settings, steps);
      if (Array.isArray(trial)) entry.times.push(trial);
      else if (entry !== entries[0]) entry.failure = trial.failure;
      else throw new Error(`NCCL fails with ${settingsText(entry.settings) || 'no change'}: ${trial.failure}`);
    }
}

function effectsOf(before: Entry, after: Entry, steps: NcclStep[], typical: typeof fastest = median): Effect[] {
  if (before.times.length === 0 || after.times.length === 0) return [];
  return steps.map((step, index) => {
    const [beforeUs, afterUs] = [typical(timesAt(before, index)), typical(timesAt(after, index))];
    return { ...step, beforeUs, afterUs, gainPercent: roundTo(100 * (beforeUs / afterUs - 1), 1) };
  });
}

/** By how many standard deviations `after` is faster more often than chance would have it. */
function sigmasOf(before: number[], after: number[]): number {
  const lead = sum(before.flatMap((a) => after.map((b) => Math.sign(a - b)))) / 2;
  return lead / Math.sqrt((before.length * after.length * (before.length + after.length + 1)) / 12);
}

async function confirm(lab: Lab, kept: NcclSettings, settings: NcclSettings, atBytes: number): Promise<Tried> {
  const steps = COLLECTIVES.flatMap((collective) => lab.sizesBytes.map((sizeBytes) => ({ collective, sizeBytes })));
  const [before, after] = [entryOf(kept), entryOf({ ...kept, ...settings })];
  let tried: Tried = { settings, result: 'no-gain', allReduce: [], costs: [] };
  lab.announce(`confirming ${settingsText(settings)}`, 2 * Math.max(...LOOKS));
  for (const turns of LOOKS) {
    await byTurns(lab, [before, after], steps, turns - after.times.length, DUE.confirming);
    if (after.failure) return { ...tried, result: 'broken', detail: after.failure };
    if (after.times.length < turns) return { ...tried, result: 'out-of-time' };

    const effects = effectsOf(before, after, steps);
    const real = effects.filter(
      ({ gainPercent }, index) =>
        Math.abs(gainPercent) >= MIN_GAIN_PERCENT &&
        Math.abs(sigmasOf(timesAt(before, index), timesAt(after, index))) >= MIN_SIGMAS,
    );
    const allReduce = effects.filter(({ collective }) => collective === 'all_reduce');
    tried = { ...tried, allReduce, costs: real.filter(({ gainPercent }) => gainPercent < 0) };
    const gain = allReduce.find(({ sizeBytes }) => sizeBytes === atBytes);
    if (!gain || gain.gainPercent < MIN_GAIN_PERCENT / 2) break;
    if (gain.gainPercent < 0 || !real.includes(gain)) continue;
    // Training lives on large messages.
    const outweighs = (cost: Effect) => cost.sizeBytes >= atBytes && netGainOf([gain, cost]) < 0;
    return { ...tried, result: tried.costs.some(outweighs) ? 'too-costly' : 'recommended' };
  }
  return tried;
}

/** Each change that is recommended was confirmed on top of those before it. */
export async function search(lab: Lab, candidates: NcclSettings[]) {
  const steps = allReduceSteps(lab);
  const [usual, entries] = [entryOf({}), candidates.map(entryOf)];
  // Noise only ever slows a collective, so of few times the fastest is the truest.
  const screened = (entry: Entry) => effectsOf(usual, entry, steps, fastest);
  const ranked = (some: Entry[]) =>
    some
      .filter((entry) => !entry.failure && entry.times.length > 0)
      .sort((a, b) => netGainOf(screened(b)) - netGainOf(screened(a)));

  lab.announce('trying each setting', 2 * (entries.length + 1));
  await byTurns(lab, [usual, ...entries], steps, 2, DUE.screening);
  const finalists = ranked(entries).slice(0, FINALISTS);
  lab.announce('trying the best again', 3 * (finalists.length + 1));
  await byTurns(lab, [usual, ...finalists], steps, 3, DUE.finals);

  const recommended: NcclSettings = {};
  const confirmed = new Map<Entry, Tried>();
  for (const entry of ranked(finalists)) {
    const [best] = screened(entry).sort((a, b) => b.gainPercent - a.gainPercent);
    const isTaken = Object.keys(entry.settings).some((name) => name in recommended);
    if (!best || best.gainPercent < MIN_GAIN_PERCENT || isTaken) continue;
    const tried = await confirm(lab, { ...recommended }, entry.settings, best.sizeBytes);
    confirmed.set(entry, tried);
    if (tried.result === 'recommended') Object.assign(recommended, entry.settings);
  }
  const tried = entries.map(
    (entry): Tried =>
      confirmed.get(entry) ?? {
        settings: entry.settings,
        result: entry.failure ? 'broken' : entry.times.length > 0 ? 'no-gain' : 'out-of-time',
        detail: entry.failure,
        allReduce: screened(entry),
        costs: [],
      },
  );
  return { recommended, tried };
}

/** What all-reduce gains from `on` over `off`. Empty if either could not be measured. */
export async function worthOf(lab: Lab, stage: string, off: NcclSettings, on: NcclSettings): Promise<Effect[]> {
  const [usual, ...sides] = [entryOf({}), entryOf(off), entryOf(on)];
  lab.announce(stage, 9);
  await byTurns(lab, [usual, ...sides], allReduceSteps(lab), 3, 1);
  return sides.some(({ failure }) => failure) ? [] : effectsOf(sides[0], sides[1], allReduceSteps(lab));
}
