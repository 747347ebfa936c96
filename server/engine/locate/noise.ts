import { percentile } from '../../../shared/stats.ts';
import type { PairReading } from './level.ts';
import { isWhole } from './symptom.ts';

// What chance does to readings in this fleet: how far they scatter, and how often they dip.

/** What a fleet is taken to be like, until its own readings outweigh it. */
const USUAL = { sigma: 0.01, differences: 2, dips: 1, readings: 100 };
const MIN_SIGMA = 0.005;
/** One gap in ten between two readings is smaller than this many standard deviations. */
const DECILE_GAP = 0.178;

/** The scatter, from the gaps between each port's readings. Faults and dips make large gaps, which are left out. */
export function sigmaIn(rails: readonly (readonly PairReading[])[]): number {
  const gaps: number[] = [];
  for (const readings of rails) {
    const last = new Map<string, number>();
    let previous: number | undefined;
    for (const { nodes, score } of readings.filter(isWhole)) {
      // A first reading is compared with the pair before it.
      const before = nodes.flatMap((node) => last.get(node) ?? []);
      for (const other of before.length > 0 || previous === undefined ? before : [previous])
        gaps.push(Math.abs(score - other));
      for (const node of nodes) last.set(node, score);
      previous = score;
    }
  }
  let sigma = Math.max(USUAL.sigma, gaps.length < 10 ? 0 : percentile(gaps, 0.1) / DECILE_GAP);
  for (let pass = 0; pass < 5; pass++) {
    let [squares, count] = [USUAL.differences * USUAL.sigma ** 2, USUAL.differences];
    for (const gap of gaps) if (gap <= 4 * sigma) [squares, count] = [squares + gap ** 2 / 2, count + 1];
    sigma = Math.max(MIN_SIGMA, Math.sqrt(squares / count));
  }
  return sigma;
}

export interface Noise {
  sigma: number;
  /** How far each reading between working ports fell below its neighbours, in rising order. */
  depths: Float64Array;
}

export interface Surprise {
  /** A bound on how often chance alone does this. */
  chance: number;
  /** How many of the readings make the case. */
  count: number;
}

/**
 * How surprising it is that, of so many readings, some fell this far. Each is held against the share of the fleet's
 * readings that fell as far, less the part's `own`. The most surprising count of at least `minCount` is taken.
 */
export function surpriseAt(
  depths: readonly number[],
  readings: number,
  noise: Noise,
  { minCount = 1, own = [] }: { minCount?: number; own?: readonly number[] } = {},
): Surprise {
  let most = { chance: 1, count: 0 };
  for (const [index, depth] of [...depths].sort((a, b) => b - a).entries()) {
    const count = index + 1;
    if (count < minCount || depth <= 0) continue;
    const asDeep = countFrom(noise.depths, depth) - own.filter((each) => each >= depth).length;
    const scatter = Math.exp(-((depth / noise.sigma) ** 2) / 2) / 2;
    const others = noise.depths.length - own.length + USUAL.readings;
    // Each dip that is seen makes the next likelier, which allows for a share that is itself an estimate.
    let logChance = 0;
    for (let seen = 0; seen < count; seen++) {
      const share = Math.max(scatter, (asDeep + USUAL.dips + seen) / (others + seen));
      logChance += Math.log((share * (readings - seen)) / (seen + 1));
    }
    if (Math.exp(logChance) <= most.chance) most = { chance: Math.exp(logChance), count };
  }
  return most;
}

function countFrom(sorted: Float64Array, least: number): number {
  let [from, to] = [0, sorted.length];
  while (from < to) {
    const middle = (from + to) >> 1;
    if ((sorted[middle] ?? 0) < least) from = middle + 1;
    else to = middle;
  }
  return sorted.length - from;
}
