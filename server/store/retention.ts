import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Clock, sleep } from '../../shared/clock.ts';
import type { Log } from '../../shared/log.ts';
import { sum } from '../../shared/stats.ts';
import { DAY_MS, GiB } from '../../shared/units.ts';
import type { ServerConfig } from '../config.ts';
import { LEAST_JUMP_MS } from './dates.ts';
import type { Store } from './store.ts';

const SWEEP_INTERVAL_MS = 3_600_000;
/** Age alone never removes these, so that a clock that leaps ahead does not empty the history. */
const NEWEST_RUNS = 100;
/** A removal cannot be undone, so a jump of the clock ages nothing until it has stood this long. */
const DOUBT_MS = 30 * DAY_MS;

export interface RetentionOptions {
  store: Store;
  clock: Clock;
  log: Log;
  retention: ServerConfig['retention'];
}

/** Removes spare runs that are too old, and then the oldest until the database fits. Returns their ids. */
export async function sweep(
  { store, clock, log, retention }: RetentionOptions,
  signal?: AbortSignal,
): Promise<string[]> {
  const { housekeeping } = store;
  const isOver = () => housekeeping.usedBytes() > retention.maxGiB * GiB;
  const removed: string[] = [];
  const nowMs = clock.nowMs();
  const doubted = store.dates.history()?.jumps.filter(({ toMs }) => nowMs - toMs < DOUBT_MS) ?? [];
  const jumpedMsSince = (atMs: number) =>
    sum(doubted.flatMap(({ fromMs, toMs }) => (atMs < toMs ? toMs - fromMs : [])));

  async function remove(id: string, reason: string): Promise<void> {
    // Asked last, since the sweep itself frees a rolling run's batches, and a delivery may be created meanwhile.
    if (housekeeping.isHeld(id)) return;
    const step = () => {
      const isGone = housekeeping.removeSomeOf(id);
      if (isGone)
        store.audit.add({
          atMs: clock.nowMs(),
          actor: 'gpugate',
          action: 'run.remove',
          subject: id,
          detail: { reason },
        });
      return isGone;
    };
    while (!step()) await nextTurn(undefined, { signal });
    removed.push(id);
  }

  for (const id of housekeeping.halfRemovedRuns()) await remove(id, 'its removal had been cut short');
  for (const { id, endedAt, laterRuns } of housekeeping.spareRuns()) {
    const ageDays = (nowMs - Date.parse(endedAt) - jumpedMsSince(Date.parse(endedAt))) / DAY_MS;
    if (ageDays > retention.days && laterRuns >= NEWEST_RUNS) await remove(id, `older than ${retention.days} days`);
    // Whoever started a run gets a day to fetch its report.
    else if (ageDays > 1 && isOver()) await remove(id, `the database is over ${retention.maxGiB} GiB`);
  }
  const oldest = new Date(Math.max(0, nowMs - jumpedMsSince(0) - retention.days * DAY_MS)).toISOString();
  while (store.changes.trimSome(oldest)) await nextTurn(undefined, { signal });
  while (store.journal.trimSome(Date.parse(oldest))) await nextTurn(undefined, { signal });
  if (removed.length > 0) log.info({ runs: removed.length }, 'old runs removed');
  if (isOver())
    log.warn({ maxGiB: retention.maxGiB }, 'the database is over its limit, with evidence that must be kept');
  return removed;
}

/** Sweeps a minute after the start, and then hourly. Returns a function that stops it. */
export function startRetention(options: RetentionOptions): () => void {
  const stop = new AbortController();
  const { signal } = stop;
  const { clock } = options;
  const offsetMs = () => clock.nowMs() - clock.monotonicMs();
  async function loop(): Promise<void> {
    for (let delayMs = 60_000; ; delayMs = SWEEP_INTERVAL_MS) {
      const beforeMs = offsetMs();
      await sleep(clock, delayMs, signal);
      if (signal.aborted) return;
      // The jump may be too new to be in the clock's history.
      if (Math.abs(offsetMs() - beforeMs) >= LEAST_JUMP_MS) continue;
      await sweep(options, signal).catch(
        (error: unknown) => signal.aborted || options.log.error({ err: error }, 'old runs could not be removed'),
      );
    }
  }
  void loop();
  return () => stop.abort();
}
