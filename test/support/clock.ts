/** A clock that moves only when told to. */
export function manualClock(startMs = Date.now()) {
  const timers = new Set<{ atMs: number; callback(): void }>();
  let elapsedMs = 0;
  let errorMs = 0;
  return {
    nowMs: () => startMs + elapsedMs + errorMs,
    monotonicMs: () => elapsedMs,
    after(delayMs: number, callback: () => void) {
      const timer = { atMs: elapsedMs + delayMs, callback };
      timers.add(timer);
      return () => void timers.delete(timer);
    },
    /** Sets the time of day, while no time passes. */
    leap(ms: number) {
      errorMs += ms;
    },
    advance(ms: number) {
      elapsedMs += ms;
      for (const timer of [...timers]) if (timer.atMs <= elapsedMs && timers.delete(timer)) timer.callback();
    },
  };
}

export const DAY_MS = 86_400_000;

/** Waits on a condition in another process or on the network, never on a duration. */
export const EVENTUALLY = { timeout: 60_000, interval: 10 };
