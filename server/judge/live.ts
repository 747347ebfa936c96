import { groupBy, unique } from '../../shared/collections.ts';
import { required } from '../../shared/errors.ts';
import type { BootLog } from '../../shared/facts/boot-log.ts';
import type { FactKind, Facts } from '../../shared/facts/index.ts';
import { type CheckOutcome, isClear, outcome } from './check.ts';
import { CHECKS } from './checks/index.ts';
import { kernelFindings } from './checks/kernel.ts';
import type { Attempt, RunSpec } from './evidence.ts';
import { judgeRun, type NodeJudgement } from './judge-run.ts';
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
  const gist = ({ result, findings, reason }: CheckOutcome) =>
    [result, reason, ...findings.map((f) => f.message)].join();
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
  const before = outdate(record, judged.fingerprint);
  const beside = (outcomes: readonly Outcome[], { check, part }: Outcome) =>
    outcomes.find((each) => each.check === check && each.part === part);

  const isDriverUnread = freshByCheck.get('gpu.driver')?.some(({ result }) => result === 'error');
  const clears = mayClear && !record.awaitsRetest && !isDriverUnread;
  const cleared = before.filter((old) => {
    const retest = freshByCheck.get(old.check)?.filter(({ part }) => part === old.part);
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
    fingerprint: { ...record.fingerprint, ...judged.fingerprint },
    gpuCount,
  };
}

function isNews(
  fresh: Outcome,
  old: Outcome | undefined,
  record: NodeRecord,
  { isAfterUpheaval }: LiveReading,
): boolean {
  const { check, result, findings, reason } = fresh;
  if (check === 'kernel' && (result === 'pass' || result === 'warn'))
    return old ? old.result !== 'fail' && old.result !== 'error' : findings.length > 0;
  if (check === 'kernel') return result === 'fail';
  // With no profile, nothing says what a node should have, except the GPUs that it has had.
  if (!record.profile.name)
    return result === 'fail' && record.gpuCount > 0 && ['gpu.driver', 'gpu.count'].includes(check);
  if (result === 'fail')
    return LIVE_CHECKS.includes(check) || (isAfterUpheaval && old !== undefined && (isClear(old) || wasExcused(old)));
  const isFabrics = findings.some(({ code }) => code === 'rdma.subnet-manager') || isOutage(reason);
  // The first node to report a switch's outage may have been blamed for it.
  return check === 'rdma.port' && isFabrics && old !== undefined && (isClear(old) || old.run === null);
}

export const IN_MAINTENANCE = ' (in maintenance)';
const wasExcused = ({ findings }: Outcome): boolean => findings.some(({ message }) => message.endsWith(IN_MAINTENANCE));

/** As opposed to a port that another finding kept from being judged. */
const isOutage = (reason?: string): boolean => reason !== undefined && !reason.startsWith('not tested');

/** The kernel's events alone. They can fail a node, and it takes probes to clear one. */
export function applyBootLog(record: NodeRecord, log: BootLog, atMs: number): NodeRecord {
  const judged = {
    check: 'kernel',
    ...outcome(kernelFindings(log.events, {})),
    ...(log.bootId && { bootId: log.bootId }),
  };
  if (judged.result === 'pass') return record;
  const reading = { atMs, isAfterUpheaval: false, mayClear: false };
  return applyLive(record, { node: '', profile: record.profile, fingerprint: {}, outcomes: [judged] }, reading);
}

/** Judges one node's probes as a run would, among whatever neighbours were read with it. */
export function judgeProbes(spec: RunSpec, node: string, factsByNode: ReadonlyMap<string, Facts>): NodeJudgement {
  const attempts = [...factsByNode].map(([each, facts], index): Attempt => {
    const task = { kind: 'probe' as const, node: each };
    return { round: 0, index, stage: 'probe', task, startedAtMs: 0, endedAtMs: 0, results: [{ node: each, facts }] };
  });
  const { nodes } = judgeRun({ ...spec, scope: 'probes' }, attempts);
  const judged = required(
    nodes.find((each) => each.node === node),
    `the judgement of ${node}`,
  );
  for (const finding of judged.outcomes.flatMap(({ findings }) => findings))
    finding.evidence = finding.evidence.filter((line) => !line.startsWith('attempt '));
  return judged;
}
