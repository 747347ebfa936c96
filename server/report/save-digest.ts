import { setImmediate as nextTurn } from 'node:timers/promises';
import { cachedBy } from '../../shared/collections.ts';
import type { Log } from '../../shared/log.ts';
import type { Cohort } from '../judge/check.ts';
import type { Store } from '../store/store.ts';
import { digestSteps } from './digest.ts';

/** The digests that are being made for a store, by run. Whoever needs one waits here. */
export const digestsUnderWay = cachedBy((_store: Store) => new Map<string, Promise<void>>());

/** Called as a run ends. A failure here must not cost the run its verdicts: the first report makes the digest instead. */
export function saveDigest(store: Store, log: Log, runId: string, cohorts: readonly Cohort[]): void {
  async function save(): Promise<void> {
    const steps = digestSteps(cohorts);
    for (;;) {
      await nextTurn();
      if (!store.acceptance.isOpen()) return;
      const step = steps.next();
      if (step.done) return store.acceptance.digests.put(runId, step.value);
    }
  }
  if (cohorts.length === 0) return;
  const underWay = digestsUnderWay(store);
  const work = save()
    .catch((error: unknown) => log.error({ run: runId, err: error }, 'the digest of the run could not be saved'))
    .finally(() => underWay.delete(runId));
  underWay.set(runId, work);
}
