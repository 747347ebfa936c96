/** Time, injected so that tests never sleep. */
export interface Clock {
  nowMs(): number;
  monotonicMs(): number;
  /** Calls back once, and returns a function that cancels the call. */
  after(delayMs: number, callback: () => void): () => void;
}

export const systemClock: Clock = {
  nowMs: () => Date.now(),
  monotonicMs: () => performance.now(),
  after(delayMs, callback) {
    const timer = setTimeout(callback, delayMs);
    return () => clearTimeout(timer);
  },
};

/** Resolves after the delay, or as soon as the signal aborts. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const finish = () => {
      cancel();
      signal?.removeEventListener('abort', finish);
      resolve();
    };
    const cancel = clock.after(delayMs, finish);
    signal?.addEventListener('abort', finish);
  });
}

/** The work's result, or `late()` at the deadline. The work itself is not stopped. */
export function within<T>(clock: Clock, deadlineMs: number, work: Promise<T>, late: () => T): Promise<T> {
  return new Promise((resolve, reject) => {
    const cancel = clock.after(deadlineMs, () => resolve(late()));
    work.then(resolve, reject).finally(cancel);
  });
}

/** The same, until the signal aborts. */
export function untilAborted<T>(work: Promise<T>, signal: AbortSignal, otherwise: () => T): Promise<T> {
  return new Promise((resolve) => {
    const onAbort = () => resolve(otherwise());
    if (signal.aborted) onAbort();
    signal.addEventListener('abort', onAbort);
    work.then(resolve).finally(() => signal.removeEventListener('abort', onAbort));
  });
}

/** Calls back at each interval, and returns a function that stops the calls. */
export function every(clock: Clock, intervalMs: number, callback: () => void): () => void {
  const tick = () => {
    cancel = clock.after(intervalMs, tick);
    callback();
  };
  let cancel = clock.after(intervalMs, tick);
  return () => cancel();
}
