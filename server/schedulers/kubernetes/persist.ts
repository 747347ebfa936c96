import { type Clock, sleep } from '../../../shared/clock.ts';
import { messageOf } from '../../../shared/errors.ts';
import { type KubernetesApi, KubernetesError } from '../../../shared/kubernetes.ts';
import type { Log } from '../../../shared/log.ts';

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 10_000;

export interface Link {
  api: KubernetesApi;
  clock: Clock;
  log: Log;
  signal: AbortSignal;
}

/** Repeats a step until the end. After a failure it waits longer each time, and at least as long as the API asks. */
export async function persist(what: string, { clock, log, signal }: Link, step: () => Promise<void>): Promise<void> {
  for (let failures = 0; !signal.aborted; ) {
    try {
      await step();
      failures = 0;
    } catch (error) {
      if (signal.aborted) return;
      if (failures === 0) log.warn(`${what} is tried again: ${messageOf(error)}`);
      const ownMs = Math.min(FIRST_RETRY_MS * 2 ** failures++, LONGEST_RETRY_MS) * (1 - Math.random() / 2);
      await sleep(clock, Math.max(ownMs, error instanceof KubernetesError ? error.retryAfterMs : 0), signal);
    }
  }
}

/** Works through names one at a time, so that a large fleet cannot flood the API. One that fails goes to the back. */
export function startQueue(what: string, link: Link, work: (name: string) => Promise<void>) {
  const [urgent, usual] = [new Set<string>(), new Set<string>()];
  let wake = () => {};
  persist(what, link, async () => {
    const name = urgent.values().next().value ?? usual.values().next().value;
    if (name === undefined)
      return new Promise((resolve) => {
        wake = resolve;
      });
    urgent.delete(name);
    usual.delete(name);
    await work(name).catch((error: unknown) => {
      usual.add(name);
      throw error;
    });
  });
  return (name: string, isUrgent = false): void => {
    (isUrgent ? urgent : usual).add(name);
    wake();
  };
}
