import { sum } from '../../../shared/stats.ts';
import type { Services } from '../../http/api.ts';
import { Refusal } from '../../refusal.ts';
import { sourcesOf } from '../../report/load.ts';
import type { RunSummary } from '../../store/run-index.ts';

const MAX_CACHED_RUNS = 8;
/** A watched run keeps a thread busy for at most a third of the time. */
const REST_FACTOR = 2;

interface Entry {
  html: string;
  /** What it was built from. */
  version: string;
  building?: Promise<void>;
  restUntilMs: number;
  /** How long it should take in all. Null while that is worked out. */
  seconds?: number | null;
}

/** A run's charts. While it goes on, the last that were built are given at once, and newer ones are begun. */
export function createRunCharts({ store, reporter, log }: Services) {
  const entries = new Map<string, Entry>();

  function build(id: string, entry: Entry, version: string): Promise<void> {
    const startedAtMs = performance.now();
    entry.building = reporter
      .textOf({ kind: 'charts', id })
      .then((html) => void Object.assign(entry, { html, version }))
      .finally(() => {
        entry.building = undefined;
        entry.restUntilMs = performance.now() + REST_FACTOR * (performance.now() - startedAtMs);
      });
    return entry.building;
  }

  return async (run: RunSummary): Promise<Pick<Entry, 'html' | 'seconds'>> => {
    const entry = entries.get(run.id) ?? { html: '', version: '0', restUntilMs: 0 };
    entries.delete(run.id);
    entries.set(run.id, entry);
    for (const id of [...entries.keys()].slice(0, -MAX_CACHED_RUNS)) entries.delete(id);

    if (run.state === 'running') {
      if (entry.seconds === undefined && !run.rolling && run.progress?.round) {
        entry.seconds = null;
        reporter.textOf({ kind: 'seconds', id: run.id }).then(
          (text) => Object.assign(entry, { seconds: Number(text) }),
          () => {},
        );
      }
      const version = String(sum(sourcesOf(run).map(store.acceptance.runs.attemptCount)));
      if (version !== entry.version && !entry.building && performance.now() >= entry.restUntilMs)
        build(run.id, entry, version).catch(
          (error: unknown) =>
            error instanceof Refusal || log.error({ run: run.id, err: error }, 'its charts could not be drawn'),
        );
      return entry;
    }
    await reporter.digest(sourcesOf(run));
    while (entry.version !== 'ended') await (entry.building ?? build(run.id, entry, 'ended'));
    return entry;
  };
}
