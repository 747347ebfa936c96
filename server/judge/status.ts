import { bySeverity, distinctFindings, type Finding } from '../../shared/finding.ts';
import { oneLine } from '../../shared/text.ts';
import type { NodeVerdict, Status } from '../../shared/verdict.ts';
import { checksIn } from './checks/index.ts';
import type { Scope } from './evidence.ts';
import type { NodeRecord, Outcome } from './record.ts';

const DAY_MS = 86_400_000;

export interface VerdictContext {
  nowMs: number;
  simulated: boolean;
  scope: Scope;
  /** What the gate lets through: any node that has not failed, or only accepted ones. */
  gateRequires: 'not-failed' | 'accepted';
}

export function verdictOf(name: string, record: NodeRecord, context: VerdictContext): NodeVerdict {
  const findings = findingsOf(record.outcomes);
  const unmeasured = unmeasuredOf(record, context.scope);
  const { status, reason } = statusOf(record, findings, unmeasured, context);
  const accepted = status === 'pass';
  return {
    name,
    status,
    accepted,
    gate: status === 'fail' || (context.gateRequires === 'accepted' && !accepted) ? 'deny' : 'allow',
    profile: record.profile.name || null,
    findings,
    ...(reason !== undefined && { reason: oneLine(reason) }),
    unmeasured,
    ...(record.testedAtMs !== null && { testedAt: new Date(record.testedAtMs).toISOString() }),
    simulated: context.simulated,
    ...(context.scope !== 'fleet' && { scope: context.scope }),
  };
}

/** The first moment at which time alone could change the verdict. */
export function expiryMsOf({ outcomes, profile }: NodeRecord): number {
  return outcomes.reduce((earliest, { atMs }) => Math.min(earliest, atMs), Infinity) + profile.validForDays * DAY_MS;
}

function statusOf(
  record: NodeRecord,
  findings: Finding[],
  unmeasured: NodeVerdict['unmeasured'],
  { nowMs, scope }: VerdictContext,
): { status: Status; reason?: string } {
  const { outcomes, profile } = record;
  const [worst] = findings;
  const because = (finding: Finding) => `${finding.code}: ${finding.message}`;
  if (worst?.severity === 'fail') return { status: 'fail', reason: because(worst) };
  if (record.testedAtMs === null) return { status: 'untested', reason: 'no acceptance run has finished' };
  if (worst?.severity === 'error') return { status: 'inconclusive', reason: because(worst) };
  const [gap] = unmeasured;
  if (gap) return { status: 'inconclusive', reason: `${gap.check}: ${gap.reason}` };
  if (scope === 'probes') return { status: 'untested', reason: 'the probes found no fault, but no benchmark ran' };

  const required = new Set(
    checksIn(profile, scope, profile.plan).flatMap(({ id, requiredBy }) => (requiredBy ? [id] : [])),
  );
  if (!outcomes.some(({ check, result }) => required.has(check) && result !== 'skip')) {
    return { status: 'inconclusive', reason: `the profile ${profile.name} requires nothing that was measured` };
  }
  const change = outcomes.find(({ outdatedBy }) => outdatedBy)?.outdatedBy;
  if (change) return { status: 'expired', reason: `since it passed, ${change}` };
  if (nowMs >= expiryMsOf(record))
    return { status: 'expired', reason: `it passed over ${profile.validForDays} days ago` };
  return { status: 'pass' };
}

function findingsOf(outcomes: readonly Outcome[]): Finding[] {
  const all = outcomes.flatMap(({ findings, run }) => findings.map((finding) => (run ? { ...finding, run } : finding)));
  return distinctFindings(all).sort(bySeverity);
}

function unmeasuredOf({ outcomes, profile, testedAtMs }: NodeRecord, scope: Scope): NodeVerdict['unmeasured'] {
  if (testedAtMs === null) return [];
  const blocked = outcomes.flatMap(({ check, part, result, reason }) =>
    result === 'error' && reason ? [{ check, ...(part && { part }), reason }] : [],
  );
  const neverRun = checksIn(profile, scope, profile.plan)
    .filter(({ id, requiredBy }) => requiredBy && !outcomes.some(({ check }) => check === id))
    .map(({ id }) => ({ check: id, reason: `it needs a run with the ${profile.plan} plan` }));
  return [...blocked, ...neverRun];
}
