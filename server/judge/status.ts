import { cachedBy, unique } from '../../shared/collections.ts';
import { bySeverity, distinctFindings, type Finding } from '../../shared/finding.ts';
import type { Unmeasured, Waiver } from '../../shared/operations.ts';
import { oneLine } from '../../shared/text.ts';
import { DAY_MS } from '../../shared/units.ts';
import type { NodeVerdict, Status } from '../../shared/verdict.ts';
import { describeCause } from '../engine/model/cause.ts';
import { partName } from '../engine/model/part.ts';
import type { Profile } from '../profiles/profile.ts';
import { checksIn } from './checks/index.ts';
import type { Scope } from './evidence.ts';
import { CHANGE_SEPARATOR, type NodeRecord, type Outcome } from './record.ts';
import { createWaiving } from './waivers.ts';

export interface VerdictContext {
  nowMs: number;
  simulated: boolean;
  scope: Scope;
  /** What the gate lets through: any node that has not failed, or only accepted ones. */
  gateRequires: 'not-failed' | 'accepted';
  /** Those in force on the node. */
  waivers?: readonly Waiver[];
}

/** Worked out once a profile, since a restart judges every node before the gate can answer for it. */
const requiredChecksOf = cachedBy((profile: Profile): Record<Scope, Set<string>> => {
  const within = (scope: Scope) =>
    new Set(checksIn(profile, scope, profile.plan).flatMap(({ id, requiredBy }) => (requiredBy ? [id] : [])));
  return { probes: within('probes'), node: within('node'), fleet: within('fleet') };
});

export function verdictOf(name: string, found: NodeRecord, context: VerdictContext): NodeVerdict {
  const waiving = createWaiving(context.waivers ?? []);
  const record = waiving.used.length > 0 ? { ...found, outcomes: found.outcomes.map(waiving.outcome) } : found;
  const findings = findingsOf(record.outcomes);
  const unmeasured = unmeasuredOf(record, context.scope).filter((gap) => !waiving.excuses(gap));
  const changes = unique(outdatedIn(record).flatMap(({ outdatedBy = '' }) => outdatedBy.split(CHANGE_SEPARATOR)));
  const { status, reason } = statusOf(record, { findings, unmeasured, changes }, context);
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
    waivers: waiving.used.map((waiver) => ({ ...waiver, findings: distinctFindings(waiver.findings) })),
    ...(changes.length > 0 && { changes }),
    ...(record.testedAtMs !== null && { testedAt: new Date(record.testedAtMs).toISOString() }),
    simulated: context.simulated,
    ...(context.scope !== 'fleet' && { scope: context.scope }),
  };
}

/** The first moment at which time alone could change the verdict. */
export function expiryMsOf({ outcomes, profile }: NodeRecord): number {
  return outcomes.reduce((earliest, { atMs }) => Math.min(earliest, atMs), Infinity) + profile.validForDays * DAY_MS;
}

/** The outcomes that must be measured again. After a change of software alone, those of the quick plan are enough. */
export function outdatedIn({ outcomes, profile }: NodeRecord): Outcome[] {
  const outdated = outcomes.filter(({ outdatedBy }) => outdatedBy);
  const quick = new Set(outdated.length > 0 ? checksIn(profile, 'fleet', 'quick').map(({ id }) => id) : []);
  return outdated.filter(({ check, softwareOnly }) => !softwareOnly || quick.has(check));
}

function statusOf(
  record: NodeRecord,
  { findings, unmeasured, changes }: { findings: Finding[]; unmeasured: Unmeasured[]; changes: string[] },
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

  const required = requiredChecksOf(profile)[scope];
  if (!outcomes.some(({ check, result }) => required.has(check) && (result === 'pass' || result === 'warn'))) {
    return { status: 'inconclusive', reason: `the profile ${profile.name} requires nothing that was measured` };
  }
  const more = changes.length > 1 ? `, and ${changes.length - 1} more` : '';
  if (changes[0]) return { status: 'expired', reason: `since it passed, ${changes[0]}${more}` };
  if (nowMs >= expiryMsOf(record))
    return { status: 'expired', reason: `it passed over ${profile.validForDays} days ago` };
  return { status: 'pass' };
}

function findingsOf(outcomes: readonly Outcome[]): Finding[] {
  const all = outcomes
    .filter(({ findings }) => findings.length > 0)
    .flatMap(({ findings, run }) => findings.map((finding) => (run ? { ...finding, run } : finding)));
  return distinctFindings(all).sort(bySeverity);
}

function unmeasuredOf({ outcomes, profile, testedAtMs }: NodeRecord, scope: Scope): Unmeasured[] {
  if (testedAtMs === null) return [];
  const blocked = outcomes
    .filter(({ result }) => result === 'error')
    .flatMap(({ check, part, cause }) =>
      cause ? [{ check, ...(part.kind !== 'node' && { part: partName(part) }), reason: describeCause(cause) }] : [],
    );
  const run = new Set(outcomes.map(({ check }) => check));
  const neverRun = [...requiredChecksOf(profile)[scope]]
    .filter((check) => !run.has(check))
    .map((check) => ({ check, reason: `it needs a run with the ${profile.plan} plan` }));
  return [...blocked, ...neverRun];
}
