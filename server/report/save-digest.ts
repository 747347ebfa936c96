import type { Log } from '../../shared/log.ts';
import type { Cohort } from '../judge/check.ts';
import type { Store } from '../store/store.ts';
import { digestOf } from './digest.ts';

/** Called as a run ends. A failure here must not cost the run its verdicts: the first report makes the digest instead. */
export function saveDigest(store: Store, log: Log, runId: string, cohorts: readonly Cohort[]): void {
  try {
    if (cohorts.length > 0) store.acceptance.digests.put(runId, digestOf(cohorts));
  } catch (error) {
    log.error({ run: runId, err: error }, 'the digest of the run could not be saved');
  }
}
