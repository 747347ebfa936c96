import { groupBy } from '../../shared/collections.ts';
import { NO_PROFILE, type Profile } from '../profiles/profile.ts';
import type { CheckOutcome } from './check.ts';
import { changesBetween, type Fingerprint } from './fingerprint.ts';
import type { NodeJudgement } from './judge-run.ts';
import { isRailPart } from './rails.ts';

export interface Outcome extends CheckOutcome {
  check: string;
  run: string | null;
  atMs: number;
  /** What has changed in the node since, if anything. */
  outdatedBy?: string;
}

/** All that is known of a node, across runs. */
export interface NodeRecord {
  profile: Profile;
  fingerprint: Fingerprint;
  outcomes: Outcome[];
  /** How many GPUs it should have: what its last count found, or missed. 0 if it was never counted. */
  gpuCount: number;
  /** When its last run finished. */
  testedAtMs: number | null;
}

export const EMPTY_RECORD: NodeRecord = {
  profile: NO_PROFILE,
  fingerprint: {},
  outcomes: [],
  gpuCount: 0,
  testedAtMs: null,
};

export interface RunEnd {
  run: string | null;
  atMs: number;
  cancelled: boolean;
}

/** Folds a run's judgement into a node's record. Of a cancelled run, only confirmed faults and what changed are kept. */
export function applyJudgement(
  record: NodeRecord,
  judged: NodeJudgement,
  { run, atMs, cancelled }: RunEnd,
): NodeRecord {
  const fresh = judged.outcomes
    .filter(({ result }) => !cancelled || result === 'fail')
    .map((each) => ({ ...each, run, atMs }));
  const freshByCheck = groupBy(fresh, ({ check }) => check);
  const sameProfile = cancelled || JSON.stringify(record.profile) === JSON.stringify(judged.profile);
  const [change] = changesBetween(record.fingerprint, judged.fingerprint);

  const counted = freshByCheck.get('gpu.count')?.[0];

  const kept = record.outcomes.filter((old) => {
    const retest = freshByCheck.get(old.check);
    if (old.result === 'fail') return !retest || !settles(retest, old);
    return sameProfile && !retest;
  });
  const stillFailing = (each: Outcome) => kept.some(({ check, part }) => check === each.check && part === each.part);

  return {
    profile: cancelled && record.profile.name ? record.profile : judged.profile,
    fingerprint: { ...record.fingerprint, ...judged.fingerprint },
    outcomes: [
      ...kept.map((old) => (change ? { outdatedBy: change, ...old } : old)),
      ...fresh.filter((each) => !stillFailing(each)),
    ],
    gpuCount: counted?.bar?.value ?? counted?.figures?.GPUs?.value ?? record.gpuCount,
    testedAtMs: cancelled ? record.testedAtMs : atMs,
  };
}

/** Only a real measurement of the same part replaces a failure: never an error, a skip or silence. A fatal event also needs a reboot. */
function settles(retest: readonly Outcome[], failure: Outcome): boolean {
  const measured = (each: Outcome) =>
    each.result === 'fail' || (each.result !== 'error' && each.result !== 'skip' && clearsBar(each, failure));
  if (failure.bootId && retest.some(({ bootId }) => bootId === failure.bootId)) return false;
  const samePart = retest.find(({ part }) => part === failure.part);
  // A profile that states fewer rails has changed the limit, and the rest are no longer the fabric.
  const isGone = isRailPart(failure.part) && retest.every(({ part }) => isRailPart(part));
  return samePart ? measured(samePart) : (failure.part === '' || isGone) && retest.every(measured);
}

/** A retest with no floor to miss, such as one with too few nodes to compare, must reach the old floor. */
function clearsBar({ figures }: Outcome, { bar }: Outcome): boolean {
  const figure = bar && figures?.[bar.figure];
  return !bar || (figure !== undefined && (figure.value >= bar.value || figure.heldTo.includes(bar.basis)));
}
