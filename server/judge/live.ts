import { groupBy, unique } from '../../shared/collections.ts';
import { required } from '../../shared/errors.ts';
import type { BootLog } from '../../shared/facts/boot-log.ts';
import type { FactKind, Facts } from '../../shared/facts/index.ts';
import { describeCause } from '../engine/model/cause.ts';
import { isSamePart } from '../engine/model/part.ts';
import { type CheckOutcome, isClear, outcome } from './check.ts';
import { CHECKS, checksOfRun } from './checks/index.ts';
import { kernelFindings } from './checks/kernel.ts';
import { cohortsOf } from './cohort.ts';
import type { Attempt, RunSpec } from './evidence.ts';
import { fingerprintWith } from './fingerprint.ts';
import { judgementOf, type NodeJudgement } from './judge-run.ts';
import { type NodeRecord, type Outcome, outdate, settles, withOutcomes } from './record.ts';

const LIVE_CHECKS = CHECKS.flatMap(({ id, liveFacts }) => (liveFacts ? id : []));
export const LIVE_FACTS: FactKind[] = unique(CHECKS.flatMap(({ liveFacts = [] }) => liveFacts));

export interface LiveReading {
  atMs: number;
  /** After a boot or maintenance, any probe that passed before may fail. */
  isAfterUpheaval: boolean;
  /** Not while a run is deciding. */
  mayClear: boolean;
}

/** A fault that a run found by comparing nodes, or under load, is not one that this node's probes can clear. */
export const probesCanClear = ({ result, run, check, findings }: Outcome): boolean =>
  run === null
    ? result === 'fail' || result === 'error'
    : result === 'fail' && LIVE_CHECKS.includes(check) && !findings.some(({ code }) => code === 'rdma.rate');

const isSame = (a: CheckOutcome, b: CheckOutcome): boolean => {
  const gist = ({ result, findings, cause }: CheckOutcome) =>
    [result, cause && describeCause(cause), ...findings.map((f) => f.message)].join();
  return gist(a) === gist(b) && (a.result !== 'fail' || a.bootId === b.bootId);
};

/** Folds live probes into a record, which is returned as it is if they hold no news. They never grant a pass, and our own errors count for nothing. */
export function applyLive(record: NodeRecord, judged: NodeJudgement, reading: LiveReading): NodeRecord {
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
    return clears && probesCanClear(old) && retest?.[0] && isClear(retest[0]) && settles(retest, old);
  });
  const news = fresh.filter((each) => {
    const old = beside(before, each);
    return old && (cleared.includes(old) || isSame(old, each))
      ? cleared.includes(old)
      : isNews(each, old, record, reading);
  });

  const counted = freshByCheck.get('gpu.count')?.find(isClear)?.figures?.GPUs?.value ?? 0;
  const gpuCount = record.profile.name ? record.gpuCount : Math.max(record.gpuCount, counted);
  if (news.length === 0 && before === record.outcomes && gpuCount === record.gpuCount) return record;
  return {
    ...withOutcomes(record, [...before.filter((old) => !beside(news, old)), ...news], atMs),
    fingerprint: fingerprintWith(record.fingerprint, judged.components),
    gpuCount,
  };
}

function isNews(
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
  if (result === 'fail')
    return (
      LIVE_CHECKS.includes(check) ||
      (isAfterUpheaval && old !== undefined && (isClear(old) || old.inMaintenance === true))
    );
  const isFabrics = findings.some(({ code }) => code === 'rdma.subnet-manager') || cause?.kind === 'outage';
  // The first node to report a switch's outage may have been blamed for it.
  return check === 'rdma.port' && isFabrics && old !== undefined && (isClear(old) || old.run === null);
}

/** The kernel's events alone. They can fail a node, and it takes probes to clear one. */
export function applyBootLog(record: NodeRecord, log: BootLog, atMs: number): NodeRecord {
  const judged = {
    check: 'kernel',
    ...outcome(kernelFindings(log.events, {})),
    ...(log.bootId && { bootId: log.bootId }),
  };
  if (judged.result === 'pass') return record;
  const reading = { atMs, isAfterUpheaval: false, mayClear: false };
  return applyLive(record, { node: '', profile: record.profile, components: [], outcomes: [judged] }, reading);
}

/** Judges one node's probes as a run would, among whatever neighbours were read with it. */
export function judgeProbes(spec: RunSpec, node: string, factsByNode: ReadonlyMap<string, Facts>): NodeJudgement {
  const attempts = [...factsByNode].map(([each, facts], index): Attempt => {
    const task = { kind: 'probe' as const, node: each };
    return { round: 0, index, stage: 'probe', task, startedAtMs: 0, endedAtMs: 0, results: [{ node: each, facts }] };
  });
  const probesOnly = { ...spec, scope: 'probes' as const };
  const cohort = required(
    cohortsOf(probesOnly, attempts).find(({ nodes }) => nodes.includes(node)),
    `the cohort of ${node}`,
  );
  return judgementOf(cohort, node, checksOfRun(cohort.profile, probesOnly));
}
