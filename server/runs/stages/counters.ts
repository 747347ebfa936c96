import { unique } from '../../../shared/collections.ts';
import type { FactKind } from '../../../shared/facts/index.ts';
import type { Cohort } from '../../judge/check.ts';
import { lastLoadsOf } from '../../judge/checks/under-load.ts';
import type { Attempt, Task } from '../../judge/evidence.ts';

const GPU_COUNTERS: FactKind[] = ['gpus', 'nvlink', 'bootLog'];
const PORT_COUNTERS: FactKind[] = ['rdma', 'roce', 'bootLog'];
const ALL_COUNTERS = unique([...GPU_COUNTERS, ...PORT_COUNTERS]);
const BURN_IN_ROUNDS_A_READING = 4;

function countersMovedBy({ task }: Attempt): FactKind[] {
  if (task.kind === 'gpu') return task.test === 'copies' ? GPU_COUNTERS : ['gpus', 'bootLog'];
  if (task.kind === 'dcgm' || (task.kind === 'nccl' && task.members.length === 1)) return GPU_COUNTERS;
  return task.kind === 'nccl' ? ALL_COUNTERS : PORT_COUNTERS;
}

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
    return due ? [{ ...reading, kinds: countersMovedBy(load) }] : [];
  });
}
