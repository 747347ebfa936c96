import { setImmediate as nextTurn } from 'node:timers/promises';
import pLimit from 'p-limit';

const SLICE_MS = 20;
const TURNS_A_LOOP = 8;
/** So that a flood of connections slows a run, and cannot stop it. */
const MAX_PASSES_GIVEN_UP = 200;

/** Of the whole process, as its event loop is. */
let arrivals = 0;

/** Says that a connection was just accepted, and so that more may be waiting. */
export const noteArrival = (): void => void arrivals++;

/** Node accepts one connection in each pass of its event loop, so a queue of them needs passes with no other work in them. */
async function nextQuietTurn(): Promise<void> {
  for (let passes = 0, seen = -1; seen !== arrivals && passes < MAX_PASSES_GIVEN_UP; passes++) {
    seen = arrivals;
    await nextTurn();
  }
}

/** A pure computation that says where it may be paused. */
export type Steps<T> = Generator<void, T>;

export function atOnce<T>(steps: Steps<T>): T {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

/** Lets the event loop run between slices, so that judging a large fleet keeps no gate query waiting. */
export async function inSlices<T>(steps: Steps<T>): Promise<T> {
  for (let endMs = performance.now() + SLICE_MS; ; ) {
    const step = steps.next();
    if (step.done) return step.value;
    if (performance.now() < endMs) continue;
    await nextQuietTurn();
    endMs = performance.now() + SLICE_MS;
  }
}

/** Returns a function to await, which lets only a few of its callers go on in each pass of the event loop. */
export function createTurns(): () => Promise<void> {
  const limit = pLimit(TURNS_A_LOOP);
  return () => limit(nextQuietTurn);
}
