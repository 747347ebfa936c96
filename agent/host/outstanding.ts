import { type Clock, within } from '../../shared/clock.ts';
import type { Observed } from '../../shared/facts/index.ts';

/** Timeouts further apart than this are separate slow calls, not one stuck driver. */
const SAME_SPELL_MS = 300_000;

export interface Started<T> {
  result: Promise<Observed<T>>;
  /** Tries to end the work. What is stuck in the kernel will not end. */
  stop?(): void;
}

/**
 * Answers at the deadline without waiting for the work, and remembers what is hung:
 * while one call is outstanding, the same call joins it instead of piling up behind it.
 */
export function createOutstanding<T>(clock: Clock) {
  const calls = new Map<string, Promise<Observed<T>>>();
  const hung = new Set<string>();
  const stuckSinceMs = new Map<string, number>();
  const killedAtMs = new Map<string, number>();

  const timeout = (what: string): Observed<T> => {
    const stuckMs = Math.round(clock.monotonicMs() - (stuckSinceMs.get(what) ?? 0));
    return {
      error: { cause: 'timeout', message: `${what} has not answered for ${Math.round(stuckMs / 1000)} s`, stuckMs },
    };
  };

  return (what: string, deadlineMs: number, start: () => Started<T>): Promise<Observed<T>> => {
    if (hung.has(what)) return Promise.resolve(timeout(what));
    const current = calls.get(what);
    if (current) return current;

    const startMs = clock.monotonicMs();
    if (startMs - (killedAtMs.get(what) ?? -Infinity) > SAME_SPELL_MS) stuckSinceMs.set(what, startMs);
    const { result, stop } = start();
    const settled = result.finally(() => {
      // Only an answer in time shows that it is no longer stuck; one that we killed does not.
      if (hung.delete(what)) killedAtMs.set(what, clock.monotonicMs());
      else for (const times of [stuckSinceMs, killedAtMs]) times.delete(what);
      calls.delete(what);
    });
    const answer = within(clock, deadlineMs, settled, () => {
      hung.add(what);
      stop?.();
      return timeout(what);
    });
    calls.set(what, answer);
    return answer;
  };
}
