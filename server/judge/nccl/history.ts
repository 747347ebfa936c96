import { append, unique } from '../../../shared/collections.ts';
import type { Finding } from '../../../shared/finding.ts';
import type { Cohort } from '../check.ts';
import { agentCodes } from '../checks/probe.ts';
import { ncclCodes } from './codes.ts';
import { type Hitch, isNcclAttempt, type Measurement, measure } from './measurement.ts';

/** Rounds spoilt by a node's own tooling before the run gives up on it. */
const MAX_HITCHES = 3;

export interface NcclHistory {
  usable: Measurement[];
  /** Nodes that could not be measured, each with its error. */
  dropped: Map<string, Finding>;
}

export function ncclHistoryOf(cohort: Cohort): NcclHistory {
  const measurements = cohort.attempts.filter(isNcclAttempt).map(measure);
  const hitches = new Map<string, (Hitch & { id: string; round: number })[]>();
  for (const { id, attempt, hitches: own } of measurements) {
    for (const hitch of own) append(hitches, hitch.node, { ...hitch, id, round: attempt.round });
  }

  const dropped = new Map<string, Finding>();
  for (const [node, own] of hitches) {
    const last = own.at(-1);
    if (!last || unique(own.map(({ round }) => round)).length < MAX_HITCHES) continue;
    const details = { message: last.message, evidence: own.map(({ id, message }) => `attempt ${id}: ${message}`) };
    dropped.set(
      node,
      last.kind === 'worker'
        ? ncclCodes.error('nccl.worker', details)
        : agentCodes.error(`agent.${last.kind}`, details),
    );
  }
  return { usable: measurements.filter(({ usable }) => usable), dropped };
}
