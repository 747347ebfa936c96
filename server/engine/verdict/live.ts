import { groupBy, unique } from '../../../shared/collections.ts';
import type { BootLog } from '../../../shared/facts/boot-log.ts';
import type { FactKind } from '../../../shared/facts/index.ts';
import type { Finding } from '../../../shared/finding.ts';
import { fingerprintWith } from '../judge/fingerprint.ts';
import { mostOf } from '../judge/infer.ts';
import type { NodeJudgement } from '../judge/judge-run.ts';
import { blameIfShared } from '../judge/shared-faults.ts';
import { kernelFindings } from '../kit/kernel-events.ts';
import { describeCause } from '../model/cause.ts';
import type { Catalogue } from '../model/check.ts';
import type { Outcome } from '../model/outcome.ts';
import { type CheckOutcome, isClear, outcome } from '../model/outcome.ts';
import { isSamePart } from '../model/part.ts';
import { withFaultsNoted } from './accrual.ts';
import { type NodeRecord, outdate, settles, withOutcomes } from './record.ts';

export const liveFactsOf = ({ checks }: Catalogue): FactKind[] =>
  unique(checks.flatMap(({ liveFacts = [] }) => liveFacts));

const isLive = (catalogue: Catalogue, check: string) => catalogue.checkWithId(check)?.liveFacts !== undefined;

export interface LiveReading {
  atMs: number;
  /** After a boot or maintenance, any probe that passed before may fail. */
  isAfterUpheaval: boolean;
  /** Not while a run is deciding. */
  mayClear: boolean;
}

/** A fault that a run found by comparing nodes, or under load, is not one that this node's probes can clear. */
export const probesCanClear = (catalogue: Catalogue, { result, run, check, findings, owes }: Outcome): boolean =>
  run === null
    ? !owes && (result === 'fail' || result === 'error')
    : result === 'fail' && isLive(catalogue, check) && !findings.some(({ code }) => code === 'rdma.rate');

const isSame = (a: CheckOutcome, b: CheckOutcome): boolean => {
  const gist = ({ result, findings, cause }: CheckOutcome) =>
    [result, cause && describeCause(cause), ...findings.map((f) => f.message)].join();
  return gist(a) === gist(b) && (a.result !== 'fail' || a.bootId === b.bootId);
};

/** Folds live probes into a record, which is returned as it is if they hold no news. They never grant a pass, and our own errors count for nothing. */
export function applyLive(
  catalogue: Catalogue,
  record: NodeRecord,
  judged: NodeJudgement,
  reading: LiveReading,
): NodeRecord {
  const { atMs, mayClear } = reading;
  const when = `live health at ${new Date(atMs).toISOString()}`;
  const fresh = judged.outcomes.map((each) => {
    const findings = each.findings.map((finding) => ({ ...finding, evidence: [...finding.evidence, when] }));
    return { ...each, findings, run: null, atMs };
  });
  const freshByCheck = groupBy(fresh, ({ check }) => check);
  const before = outdate(record, judged.components);
  const beside = (outcomes: readonly Outcome[], { check, part }: Outcome) =>
    outcomes.find((each) => each.check === check && isSamePart(each.part, part));

  const isDriverUnread = freshByCheck.get('gpu.driver')?.some(({ result }) => result === 'error');
  const clears = mayClear && !record.awaitsRetest && !isDriverUnread;
  const cleared = before.filter((old) => {
    const retest = freshByCheck.get(old.check)?.filter(({ part }) => isSamePart(part, old.part));
    return clears && probesCanClear(catalogue, old) && retest?.[0] && isClear(retest[0]) && settles(retest, old);
  });
  const news = fresh.filter((each) => {
    const old = beside(before, each);
    return old && (cleared.includes(old) || isSame(old, each))
      ? cleared.includes(old)
      : isNews(catalogue, each, old, record, reading);
  });

  const counted = freshByCheck.get('gpu.count')?.find(isClear)?.figures?.GPUs?.value ?? 0;
  const gpuCount = record.profile.name ? record.gpuCount : Math.max(record.gpuCount, counted);
  const equipment = mostOf(record.equipment, judged.equipment);
  const isAsEquipped = gpuCount === record.gpuCount && JSON.stringify(equipment) === JSON.stringify(record.equipment);
  if (news.length === 0 && before === record.outcomes && isAsEquipped) return record;
  return {
    ...withOutcomes(
      record,
      withFaultsNoted(catalogue, before, [...before.filter((old) => !beside(news, old)), ...news]),
      atMs,
    ),
    fingerprint: fingerprintWith(record.fingerprint, judged.components),
    gpuCount,
    equipment,
  };
}

const isOfSetUp = ({ cause, findings }: Outcome) =>
  cause?.kind === 'shared' ||
  [cause?.kind === 'finding' && cause.code, ...findings.map(({ code }) => code)].includes('profile.mismatch');

function isNews(
  catalogue: Catalogue,
  fresh: Outcome,
  old: Outcome | undefined,
  record: NodeRecord,
  { isAfterUpheaval }: LiveReading,
): boolean {
  const { check, result, findings, cause } = fresh;
  if (check === 'kernel' && (result === 'pass' || result === 'warn'))
    return old ? old.result !== 'fail' && old.result !== 'error' : findings.length > 0;
  if (check === 'kernel') return result === 'fail';
  // With no profile, nothing says what a node should have, except the GPUs that it has had.
  if (!record.profile.name)
    return result === 'fail' && record.gpuCount > 0 && ['gpu.driver', 'gpu.count'].includes(check);
  // One node's probes cannot see that the others are as it is.
  const isKnown = ({ severity, code }: Finding) => severity !== 'fail' || blameIfShared(catalogue, code);
  if (
    !fresh.isOwn &&
    findings.every(isKnown) &&
    record.outcomes.some((each) => each.check === check && isOfSetUp(each))
  )
    return false;
  if (result === 'fail')
    return (
      isLive(catalogue, check) || (isAfterUpheaval && old !== undefined && (isClear(old) || old.inMaintenance === true))
    );
  const isFabrics = findings.some(({ code }) => code === 'rdma.subnet-manager') || cause?.kind === 'outage';
  // The first node to report a switch's outage may have been blamed for it.
  return check === 'rdma.port' && isFabrics && old !== undefined && (isClear(old) || old.run === null);
}

/** The kernel's events alone. They can fail a node, and it takes probes to clear one. */
export function applyBootLog(catalogue: Catalogue, record: NodeRecord, log: BootLog, atMs: number): NodeRecord {
  const judged = {
    check: 'kernel',
    ...outcome(kernelFindings(log.events, {})),
    ...(log.bootId && { bootId: log.bootId }),
  };
  if (judged.result === 'pass') return record;
  const reading = { atMs, isAfterUpheaval: false, mayClear: false };
  return applyLive(
    catalogue,
    record,
    { node: '', profile: record.profile, components: [], outcomes: [judged] },
    reading,
  );
}
