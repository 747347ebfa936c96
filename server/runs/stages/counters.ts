import type { Cohort } from '../../judge/check.ts';
import { lastLoadsOf } from '../../judge/checks/under-load.ts';
import type { Task } from '../../judge/evidence.ts';
import { ALL_COUNTERS, kindOf } from '../../judge/task-kinds.ts';

const BURN_IN_ROUNDS_A_READING = 4;

/**
 * Some faults show only as counters that rose under load, so they are read whenever one benchmark gives way to another.
 * At the end, when `coming` is null, all of them are read, also on nodes whose last benchmark was earlier.
 */
export function planCounterReadings(cohort: Cohort, coming: string | null): Task[] {
  return [...cohort.memo(lastLoadsOf)].flatMap(([node, load]): Task[] => {
    const last = cohort.closingProbeOf(node);
    const reading = { kind: 'probe' as const, node, check: load.task.check };
    if (coming === null) return last?.task.last ? [] : [{ ...reading, kinds: ALL_COUNTERS, last: true }];
    const roundsSince = load.round - (last?.round ?? 0);
    const due =
      load.task.check !== coming ? roundsSince > 0 : coming === 'burn-in' && roundsSince >= BURN_IN_ROUNDS_A_READING;
    return due && load.task.kind !== 'probe' ? [{ ...reading, kinds: kindOf(load.task).countersOf(load.task) }] : [];
  });
}
