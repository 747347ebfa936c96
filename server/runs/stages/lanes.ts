import type { Lane } from '../../judge/bench/lane.ts';
import type { Cohort } from '../../judge/check.ts';
import { type Attempt, roundsIn, type Task } from '../../judge/evidence.ts';
import { pairsAcrossLeaves, pairsInsideLeaves } from '../../locate/pairing.ts';
import { type PairTest, planRetests } from '../../locate/retests.ts';

/** Far above what any mix of faults needs; it only guarantees an end. */
const MAX_RETEST_ROUNDS = 64;

/** Lanes that are measured at the same time, the attempts at them so far, and how to make a task of a pair. */
export interface LaneGroup {
  lanes: readonly Lane[];
  attempts: readonly Attempt[];
  taskFor(test: PairTest): Task;
}

/** Disjoint pairs on every lane at once: a round inside the leaves, then, unless the plan is quick, one across them. */
export function planPairs({ spec }: Cohort, { lanes, attempts, taskFor }: LaneGroup): Task[] {
  const pairings = spec.plan === 'quick' ? [pairsInsideLeaves] : [pairsInsideLeaves, pairsAcrossLeaves];
  for (const pairing of pairings.slice(roundsIn(attempts, 'pairs'))) {
    const tests = lanes.flatMap(({ rail = 0, evidence }) =>
      pairing(evidence.nodes, evidence.leafOf).map((pair) => ({
        rail,
        pair,
        alone: lanes.length === 1,
        soloOnUplink: false,
      })),
    );
    if (tests.length > 0) return tests.map(taskFor);
  }
  return [];
}

export function planRetest(_cohort: Cohort, { lanes, attempts, taskFor }: LaneGroup): Task[] {
  if (roundsIn(attempts, 'retest') >= MAX_RETEST_ROUNDS) return [];
  return planRetests(lanes.map((lane) => ({ ...lane, rail: lane.rail ?? 0 }))).map(taskFor);
}
