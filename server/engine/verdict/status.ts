import { cachedBy, groupBy, unique } from '../../../shared/collections.ts';
import { bySeverity, distinctFindings, type Finding } from '../../../shared/finding.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import type { Unmeasured, Waiver } from '../../../shared/operations.ts';
import { oneLine, plural } from '../../../shared/text.ts';
import { DAY_MS } from '../../../shared/units.ts';
import type { NodeVerdict, Status } from '../../../shared/verdict.ts';
import { describeInferred } from '../judge/infer.ts';
import { type Cause, describeCause } from '../model/cause.ts';
import type { Catalogue } from '../model/check.ts';
import type { Outcome } from '../model/outcome.ts';
import { partName } from '../model/part.ts';
import type { Profile } from '../model/profile.ts';
import type { Scope } from '../model/run.ts';
import { isVoluntary } from './accrual.ts';
import { CHANGE_SEPARATOR, type NodeRecord } from './record.ts';
import { createWaiving } from './waivers.ts';

export interface VerdictContext {
  catalogue: Catalogue;
  nowMs: number;
  simulated: boolean;
  scope: Scope;
  /** What the gate lets through: any node that has not failed, or only accepted ones. */
  gateRequires: 'not-failed' | 'accepted';
  /** Those in force on the node. */
  waivers?: readonly Waiver[];
}

/** Worked out once a profile, since a restart judges every node before the gate can answer for it. */
const requiredChecksOf = cachedBy((catalogue: Catalogue) =>
  cachedBy((profile: Profile): Record<Scope, Set<string>> => {
    const within = (scope: Scope) =>
      new Set(
        catalogue
          .checksIn(profile, scope, profile.plan)
          .flatMap(({ id, requiredBy }) => (requiredBy?.(profile) ? [id] : [])),
      );
    return { probes: within('probes'), node: within('node'), fleet: within('fleet') };
  }),
);

export function verdictOf(name: string, found: NodeRecord, context: VerdictContext): NodeVerdict {
  const waiving = createWaiving(context.waivers ?? []);
  const record = waiving.used.length > 0 ? { ...found, outcomes: found.outcomes.map(waiving.outcome) } : found;
  const findings = findingsOf(record.outcomes);
  const unmeasured = unmeasuredOf(record, context).flatMap(({ cause, ...gap }) =>
    waiving.excuses(gap, cause) ? [] : gap,
  );
  const changes = unique(
    outdatedIn(context.catalogue, record).flatMap(({ outdatedBy = '' }) => outdatedBy.split(CHANGE_SEPARATOR)),
  );
  const { status, reason } = statusOf(record, { findings, unmeasured, changes }, context);
  const accepted = status === 'pass';
  const inferred = describeInferred(record.profile);
  return {
    name,
    status,
    accepted,
    gate: status === 'fail' || (context.gateRequires === 'accepted' && !accepted) ? 'deny' : 'allow',
    profile: record.profile.name || null,
    ...(inferred && { inferred }),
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
export function expiryMsOf(catalogue: Catalogue, { outcomes, profile }: NodeRecord): number {
  const earliestMs = outcomes.reduce(
    (earliest, each) => (each.atMs < earliest && !isVoluntary(catalogue, each, profile) ? each.atMs : earliest),
    Infinity,
  );
  return earliestMs + profile.validForDays * DAY_MS;
}

/** The outcomes that must be measured again. After a change of software alone, those of the quick plan are enough. */
export function outdatedIn(catalogue: Catalogue, { outcomes, profile }: NodeRecord): Outcome[] {
  const outdated = outcomes.filter(({ outdatedBy }) => outdatedBy);
  const quick = new Set(outdated.length > 0 ? catalogue.checksIn(profile, 'fleet', 'quick').map(({ id }) => id) : []);
  return outdated.filter(({ check, softwareOnly }) => !softwareOnly || quick.has(check));
}

function statusOf(
  record: NodeRecord,
  { findings, unmeasured, changes }: { findings: Finding[]; unmeasured: Unmeasured[]; changes: string[] },
  { catalogue, nowMs, scope }: VerdictContext,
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

  const required = requiredChecksOf(catalogue)(profile)[scope];
  if (!outcomes.some(({ check, result }) => required.has(check) && (result === 'pass' || result === 'warn'))) {
    return { status: 'inconclusive', reason: `the profile ${profile.name} requires nothing that was measured` };
  }
  const more = changes.length > 1 ? `, and ${changes.length - 1} more` : '';
  if (changes[0]) return { status: 'expired', reason: `since it passed, ${changes[0]}${more}` };
  if (nowMs >= expiryMsOf(catalogue, record))
    return { status: 'expired', reason: `it passed over ${profile.validForDays} days ago` };
  return { status: 'pass' };
}

function findingsOf(outcomes: readonly Outcome[]): Finding[] {
  const all = outcomes
    .filter(({ findings }) => findings.length > 0)
    .flatMap(({ findings, run }) => findings.map((finding) => (run ? { ...finding, run } : finding)));
  return distinctFindings(all).sort(bySeverity);
}

function unmeasuredOf(
  { outcomes, profile, testedAtMs }: NodeRecord,
  { catalogue, scope }: VerdictContext,
): (Unmeasured & { cause?: Cause })[] {
  if (testedAtMs === null) return [];
  const blocked = outcomes
    .filter(({ result }) => result === 'error')
    .flatMap(({ check, part, cause }) =>
      cause
        ? [{ check, ...(part.kind !== 'node' && { part: partName(part) }), reason: describeCause(cause), cause }]
        : [],
    );
  const run = new Set(outcomes.map(({ check }) => check));
  const neverRun = [...requiredChecksOf(catalogue)(profile)[scope]]
    .filter((check) => !run.has(check))
    .map((check) => ({ check, reason: `it needs a run with the ${profile.plan} plan` }));
  return [...blocked, ...neverRun];
}

/** Why a run is not accepted. None means that it is. */
export function reasonsAgainst(
  nodes: readonly NodeVerdict[],
  fabric: readonly Finding[],
  cancelled: boolean,
): string[] {
  const refused = groupBy(
    nodes.filter(({ accepted }) => !accepted),
    ({ status }) => (status === 'fail' ? 'failed' : status),
  );
  return [
    ...(cancelled ? ['the run was cancelled'] : []),
    ...[...refused].map(
      ([status, group]) =>
        `${plural(group.length, 'node')} ${status}: ${compressHostlist(group.map(({ name }) => name))}`,
    ),
    ...fabric.filter(({ severity }) => severity !== 'warn').map(({ code, message }) => `${code}: ${message}`),
  ];
}
