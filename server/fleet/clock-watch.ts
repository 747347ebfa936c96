import { type Clock, every } from '../../shared/clock.ts';
import { unique } from '../../shared/collections.ts';
import { messageOf } from '../../shared/errors.ts';
import type { Log } from '../../shared/log.ts';
import { MAX_MAINTENANCE_MS } from '../../shared/operations.ts';
import { sum } from '../../shared/stats.ts';
import type { Tokens } from '../auth/tokens.ts';
import { redated } from '../engine/verdict/record.ts';
import { type ClockHistory, type Jump, LEAST_JUMP_MS, type Redating } from '../store/dates.ts';
import type { Store } from '../store/store.ts';
import type { Fleet } from './fleet.ts';

const LOOK_MS = 2000;
const SAVE_MS = 60_000;
const JUMPS_KEPT = 32;

export interface ClockWatchOptions {
  store: Store;
  fleet: Fleet;
  tokens: Tokens;
  clock: Clock;
  log: Log;
}

type Move = (atMs: number) => number;

const lengthOf = ({ fromMs, toMs }: Jump) => Math.abs(toMs - fromMs);

/** What a jump means for the dates already written. `isExact` if the server ran throughout. Dates from its end to `nowMs` came after it. */
function afterJump(history: ClockHistory, jump: Jump, nowMs: number, isExact: boolean): [ClockHistory, Move?] {
  const { jumps, fall } = history;
  if (jump.toMs > jump.fromMs) {
    const undoesFall = fall && jump.fromMs < fall.fromMs && lengthOf(jump) >= lengthOf(fall) - LEAST_JUMP_MS;
    return undoesFall
      ? [{ ...history, fall: undefined }, (atMs) => (atMs < jump.toMs ? atMs + lengthOf(fall) : atMs)]
      : [{ ...history, jumps: [...jumps, jump].slice(-JUMPS_KEPT) }];
  }
  const undone = jumps.filter(({ toMs }) => toMs > nowMs);
  const aheadMs = sum(undone.map(lengthOf));
  const [first] = undone;
  if (first && aheadMs >= lengthOf(jump) - LEAST_JUMP_MS) {
    // Time spent switched off is unknown, and must not lengthen a pass.
    const byMs = isExact ? lengthOf(jump) : Math.max(aheadMs, lengthOf(jump));
    const kept = jumps.filter((each) => !undone.includes(each));
    return [{ ...history, jumps: kept }, (atMs) => (atMs >= first.toMs ? atMs - byMs : atMs)];
  }
  // The clock was ahead from the start, or is behind now. Either way everything keeps its age, and that can be undone.
  return [{ ...history, fall: jump }, (atMs) => (atMs >= jump.toMs && atMs <= nowMs ? atMs : atMs - lengthOf(jump))];
}

/** Notices jumps of the clock, and corrects the dates that a wrong one gave. Returns how to stop. */
export function startClockWatch({ store, fleet, tokens, clock, log }: ClockWatchOptions): () => void {
  const stored = store.dates.history();
  let history = stored ?? { lastMs: clock.nowMs(), jumps: [] };
  let lookedAtMs: number | null = null;
  let savedAtMs = -Infinity;
  let lastCause = '';

  function redate(move: Move, next: ClockHistory, jump: Jump | null): void {
    const nowMs = next.lastMs;
    const redating: Redating = {
      moment: (atMs) => Math.min(move(atMs), nowMs),
      end: (atMs) => (move(atMs) > nowMs + MAX_MAINTENANCE_MS ? nowMs : move(atMs)),
    };
    const names = unique([...fleet.recordedNames(), ...fleet.names()]);
    const records = new Map(names.map((name) => [name, redated(fleet.recordOf(name), redating.moment)]));
    const detail = jump && { from: new Date(jump.fromMs).toISOString(), to: new Date(jump.toMs).toISOString() };
    store.transaction(() => {
      store.dates.redate(redating);
      for (const [name, record] of records) if (record !== fleet.recordOf(name)) store.records.put(name, record);
      store.dates.putHistory(next);
      if (detail) store.audit.add({ atMs: nowMs, actor: 'gpugate', action: 'clock.redate', subject: 'fleet', detail });
    });
    tokens.reload();
    fleet.presence.redate(redating.moment);
    fleet.decisions.reload();
    fleet.setRecords(records);
    if (detail) log.warn(detail, 'the clock has come back, and the dates that it gave are corrected');
  }

  function look(): void {
    const [nowMs, monotonicMs] = [clock.nowMs(), clock.monotonicMs()];
    // The jump may have come at any time since the last look.
    const jump = { fromMs: history.lastMs, toMs: Math.round(nowMs - (monotonicMs - (lookedAtMs ?? monotonicMs))) };
    const hasJumped = lengthOf(jump) >= LEAST_JUMP_MS;
    const present = { ...history, lastMs: nowMs };
    const [next, move] = hasJumped ? afterJump(present, jump, nowMs, lookedAtMs !== null) : [present];
    try {
      if (move) redate(move, next, jump);
      // With no history, all that is known of a date in the future is that it is wrong.
      else if (!stored && lookedAtMs === null) redate((atMs) => atMs, next, null);
      [history, lookedAtMs] = [next, monotonicMs];
      if (!hasJumped && monotonicMs < savedAtMs + SAVE_MS) return;
      savedAtMs = monotonicMs;
      store.dates.putHistory(history);
    } catch (error) {
      if (messageOf(error) !== lastCause) log.error(`the clock's history is not saved: ${messageOf(error)}`);
      lastCause = messageOf(error);
    }
  }

  look();
  const stop = every(clock, LOOK_MS, look);
  return () => {
    stop();
    savedAtMs = -Infinity;
    look();
  };
}
