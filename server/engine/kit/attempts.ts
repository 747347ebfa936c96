import { cachedBy, groupBy, unique } from '../../../shared/collections.ts';
import type { FactKind } from '../../../shared/facts/index.ts';
import type { Finding } from '../../../shared/finding.ts';
import { createSharer } from '../../../shared/sharing.ts';
import type { Cohort, TaskKind } from '../model/check.ts';
import type { Measured, NodeError } from '../model/reading.ts';
import { type Attempt, attemptId, type BenchTask, type MemberResult, wasCancelled } from '../model/run.ts';
import { agentCodes } from './codes.ts';

// From attempts to accounts of them, and from those to the nodes that a benchmark gives up on.

/** Rounds spoilt by a node's own tooling before the run gives up on it. */
export const MAX_SPOILT_ROUNDS = 3;

export interface History<T extends BenchTask = BenchTask> {
  usable: Measured<T>[];
  /** Nodes that could not be measured, each with its error. */
  dropped: Map<string, Finding>;
}

/** What an attempt showed, once it is known to be usable. */
export type Found = Pick<Measured, 'trouble' | 'values' | 'warning' | 'products'>;

/** Every later round asks again, and an attempt never changes. Its accounts are held for the whole run. */
export function defineTaskKind<T extends BenchTask>(kind: TaskKind<T>): TaskKind<T> {
  const share = createSharer();
  const measure = (attempt: Attempt<T>) =>
    kind.measure(attempt).map(({ attempt: measured, ...account }) => {
      const like = `${attempt.stage} ${attempt.task.test} ${attempt.task.rail}`;
      return Object.assign({ attempt: measured }, share(like, account));
    });
  return { ...kind, measure: cachedBy(measure) };
}

export const attemptsAt = <T extends BenchTask>(
  { kind }: TaskKind<T>,
  { attempts }: Pick<Cohort, 'attempts'>,
): Attempt<T>[] => attempts.filter((attempt): attempt is Attempt<T> => attempt.task.kind === kind);

/** A member's error: its agent gave no answer, or else whatever `flaw` finds in the one that it gave. */
export function errorOn({ node, interruption }: MemberResult, flaw: () => string | null | undefined): NodeError[] {
  if (interruption?.reason === 'cancelled') return [];
  const message = interruption?.message ?? flaw();
  // A lease is lost to a job, or to another holder.
  const reason = interruption?.reason === 'lease-lost' ? 'busy' : interruption?.reason;
  const kind = reason === 'unreachable' || reason === 'busy' ? reason : 'tool';
  return message ? [{ node, kind, message }] : [];
}

/** `flawOf` says what keeps a member's answer from being a measurement. If nothing does, `read` is asked. */
export function accountOf<T extends BenchTask>(
  attempt: Attempt<T>,
  flawOf: (result: MemberResult) => string | null | undefined,
  read: () => Found,
): Measured<T> {
  const errors = attempt.results.flatMap((result) => errorOn(result, () => flawOf(result)));
  const usable = errors.length === 0 && !wasCancelled(attempt);
  const nodes = attempt.results.map(({ node }) => node);
  return {
    id: attemptId(attempt),
    attempt,
    nodes,
    usable,
    errors,
    ...(usable ? read() : { trouble: null, values: [] }),
  };
}

/** As iperf3, perftest and NCCL put it. */
const REFUSED = /refused|Couldn't connect|No route to host/i;

/** What a tool said when it hung or ended in an error. */
export const troubleOf = (symptom: 'hang' | 'error', detail: string): Measured['trouble'] => ({
  symptom,
  detail,
  ...(REFUSED.test(detail) && { cause: 'refused' }),
});

export function historyOf<T extends BenchTask>(kind: TaskKind<T>, attempts: readonly Attempt<T>[]): History<T> {
  const all = attempts.flatMap(kind.measure);
  const errors = all.flatMap(({ id, attempt, errors }) =>
    errors.map((error) => ({ ...error, id, round: attempt.round })),
  );
  const dropped = new Map<string, Finding>();
  for (const [node, own] of groupBy(errors, ({ node }) => node)) {
    const last = own.at(-1);
    if (!last || unique(own.map(({ round }) => round)).length < MAX_SPOILT_ROUNDS) continue;
    const details = {
      message: last.message,
      evidence: unique(own.map(({ id, message }) => `attempt ${id}: ${message}`)),
    };
    dropped.set(node, last.kind === 'tool' ? kind.toolError(details) : agentCodes.error(`agent.${last.kind}`, details));
  }
  return { usable: all.filter(({ usable }) => usable), dropped };
}

/** The nodes that can still take part in a benchmark. */
export const eligibleIn = (cohort: Cohort, check: string, dropped: History['dropped']): string[] =>
  cohort.nodes.filter((node) => !dropped.has(node) && !cohort.obstacleTo(node, check));

/** For each tool. Longer than the 30 s that an InfiniBand retry error takes, or the line that names the cause would be lost. */
export const LINK_DEADLINE_MS = 45_000;

/** The flaw of an answer that lacks this fact. */
export const lacking =
  (kind: FactKind) =>
  ({ facts }: MemberResult) =>
    facts[kind] ? facts[kind].error?.message : 'it gave no result';

export const troubled = (detail: string, hung = false): Found => ({
  trouble: troubleOf(hung ? 'hang' : 'error', detail),
  values: [],
});
