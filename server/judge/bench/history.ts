import { append, unique } from '../../../shared/collections.ts';
import type { Finding } from '../../../shared/finding.ts';
import type { Value } from '../../engine/model/metric.ts';
import type { Symptom } from '../../locate/symptom.ts';
import type { FindingDetails } from '../check.ts';
import { agentCodes } from '../checks/probe.ts';
import type { Attempt, BenchTask, MemberResult } from '../evidence.ts';

/** Rounds spoilt by a node's own tooling before the run gives up on it. */
const MAX_HITCHES = 3;

/** A node whose own tooling kept an attempt from measuring anything. */
export interface Hitch {
  node: string;
  kind: 'unreachable' | 'busy' | 'tool';
  message: string;
}

/** The members' reports, joined into one account of an attempt. */
export interface Measured {
  id: string;
  attempt: Attempt<BenchTask>;
  nodes: string[];
  /** An attempt that is not usable blames nobody: its hitches say why, or else it was cancelled. */
  usable: boolean;
  hitches: Hitch[];
  trouble: { symptom: Exclude<Symptom, 'slow'>; detail: string; cause?: 'mtu' | 'refused' } | null;
  values: Value[];
  /** Of the site's own binaries, exactly as they were launched. */
  commandLines?: string[];
}

export interface History<M extends Measured> {
  usable: M[];
  /** Nodes that could not be measured, each with its error. */
  dropped: Map<string, Finding>;
}

/** A member's hitch: its agent gave no answer, or else whatever `flaw` finds in the one that it gave. */
export function hitchOf({ node, interruption }: MemberResult, flaw: () => string | null | undefined): Hitch[] {
  if (interruption?.reason === 'cancelled') return [];
  const message = interruption?.message ?? flaw();
  // A lease is lost to a job, or to another holder.
  const reason = interruption?.reason === 'lease-lost' ? 'busy' : interruption?.reason;
  const kind = reason === 'unreachable' || reason === 'busy' ? reason : 'tool';
  return message ? [{ node, kind, message }] : [];
}

export const wasCancelled = ({ results }: Attempt): boolean =>
  results.some(({ interruption }) => interruption?.reason === 'cancelled');

export function historyOf<M extends Measured>(
  all: readonly M[],
  toolError: (details: FindingDetails) => Finding,
): History<M> {
  const hitches = new Map<string, (Hitch & { id: string; round: number })[]>();
  for (const { id, attempt, hitches: own } of all) {
    for (const hitch of own) append(hitches, hitch.node, { ...hitch, id, round: attempt.round });
  }

  const dropped = new Map<string, Finding>();
  for (const [node, own] of hitches) {
    const last = own.at(-1);
    if (!last || unique(own.map(({ round }) => round)).length < MAX_HITCHES) continue;
    const details = {
      message: last.message,
      evidence: unique(own.map(({ id, message }) => `attempt ${id}: ${message}`)),
    };
    dropped.set(node, last.kind === 'tool' ? toolError(details) : agentCodes.error(`agent.${last.kind}`, details));
  }
  return { usable: all.filter(({ usable }) => usable), dropped };
}

/** As iperf3, perftest and NCCL put it. */
const REFUSED = /refused|Couldn't connect|No route to host/i;

/** What a tool said when it hung or ended in an error. */
export const troubleOf = (symptom: 'hang' | 'error', detail: string): Measured['trouble'] => ({
  symptom,
  detail,
  ...(REFUSED.test(detail) && { cause: 'refused' }),
});
