import { cachedBy } from '../../shared/collections.ts';
import type { Log } from '../../shared/log.ts';
import { inSlices } from '../../shared/steps.ts';
import { digestSteps } from '../engine/digest/digest.ts';
import type { Cohort } from '../engine/model/check.ts';
import type { Store } from '../store/store.ts';

/** The digests that are being made for a store, by run. Whoever needs one waits here. */
export const digestsUnderWay = cachedBy((_store: Store) => new Map<string, Promise<void>>());

/** Called as a run ends. A failure here must not cost the run its verdicts: the first report makes the digest instead. */
export function saveDigest(store: Store, log: Log, runId: string, cohorts: readonly Cohort[]): void {
  if (cohorts.length === 0) return;
  const underWay = digestsUnderWay(store);
  const work = inSlices(digestSteps(cohorts))
    .then((digest) => {
      if (store.acceptance.isOpen()) store.acceptance.digests.put(runId, digest);
    })
    .catch((error: unknown) => log.error({ run: runId, err: error }, 'the digest of the run could not be saved'))
    .finally(() => underWay.delete(runId));
  underWay.set(runId, work);
}
