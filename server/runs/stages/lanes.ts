import type { Lane } from '../../judge/bench/lane.ts';
import { type Attempt, roundsIn, type Task } from '../../judge/evidence.ts';
import { planOpening } from '../../locate/opening.ts';
import { type PairTest, planRetests } from '../../locate/retests.ts';

/** Far above what any mix of faults needs; it only guarantees an end. */
const MAX_RETEST_ROUNDS = 64;

/** Lanes that are measured at the same time, the attempts at them so far, and how to make a task of a pair. */
export interface LaneGroup {
  lanes: readonly Lane[];
  attempts: readonly Attempt[];
  taskFor(test: PairTest): Task;
}

const casesOf = (lanes: readonly Lane[]) => lanes.map((lane) => ({ ...lane, rail: lane.rail ?? 0 }));

export function planPairs({ lanes, attempts, taskFor }: LaneGroup): Task[] {
  return planOpening(casesOf(lanes), roundsIn(attempts, 'pairs')).map(taskFor);
}

export function planRetest({ lanes, attempts, taskFor }: LaneGroup): Task[] {
  return roundsIn(attempts, 'retest') >= MAX_RETEST_ROUNDS ? [] : planRetests(casesOf(lanes)).map(taskFor);
}
