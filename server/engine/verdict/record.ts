import { cachedBy, groupBy } from '../../../shared/collections.ts';
import { DAY_MS } from '../../../shared/units.ts';
import { type Component, changesBetween, type Fingerprint, fingerprintWith, holdsAny } from '../judge/fingerprint.ts';
import { mostOf } from '../judge/infer.ts';
import type { NodeJudgement } from '../judge/judge-run.ts';
import type { Catalogue } from '../model/check.ts';
import { joinDebts } from '../model/debt.ts';
import type { Equipment } from '../model/layout.ts';
import { isClear, type Outcome, TREND_CHECK } from '../model/outcome.ts';
import { isSamePart } from '../model/part.ts';
import { hasSameLimits, isProvisional, NO_PROFILE, type Profile } from '../model/profile.ts';
import { outlasts, withFaultsNoted } from './accrual.ts';

export const CHANGE_SEPARATOR = '\n';

/** All that is known of a node, across runs. */
export interface NodeRecord {
  profile: Profile;
  fingerprint: Fingerprint;
  outcomes: Outcome[];
  /** How many GPUs it had when their count was last right, never what a profile asked for. 0 if it never was. */
  gpuCount: number;
  /** The most that it has been seen with. */
  equipment?: Equipment;
  /** When its last run finished. */
  testedAtMs: number | null;
  /** Since when it has had a failure without a break, if it has one. */
  failedAtMs?: number;
  /** Set by a repair, until a run has finished. */
  awaitsRetest?: boolean;
  /** The boot in which live health last judged all of its probes. */
  bootId?: string;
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
  /** A fault that live health saw after this is newer than the run's probes, which cannot clear it. */
  startedAtMs?: number;
}

/** Folds a run's judgement into a node's record. Of a cancelled run, only confirmed faults and what changed are kept. */
export function applyJudgement(
  catalogue: Catalogue,
  record: NodeRecord,
  judged: NodeJudgement,
  { run, atMs, cancelled, startedAtMs = Infinity }: RunEnd,
): NodeRecord {
  const fresh = judged.outcomes
    .filter(({ result }) => !cancelled || result === 'fail')
    .map((each) => withDebtsOf(record, { ...each, run, atMs }));
  const freshByCheck = groupBy(fresh, ({ check }) => check);
  const sameLimits = cancelled || hasSameLimits(record.profile, judged.profile);
  const isNoFirmer = cancelled || record.profile.provisional.every((path) => isProvisional(judged.profile, path));
  const needed = new Set(catalogue.checksIn(judged.profile, 'fleet', judged.profile.plan).map(({ id }) => id));
  const counted = freshByCheck.get('gpu.count')?.[0];
  const fingerprint = fingerprintWith(record.fingerprint, judged.components);
  const equipment = mostOf(record.equipment, judged.equipment);

  const isRetracted = (old: Outcome) =>
    freshByCheck.get('probe')?.every(isClear) &&
    catalogue.checkWithId(old.check)?.retracts?.(old, {
      profile: judged.profile,
      retest: freshByCheck.get(old.check) ?? [],
      hasHad: {
        gpus: equipment !== undefined || holdsAny(fingerprint, 'gpu'),
        fabricPorts: equipment?.ports !== 0 && (Boolean(equipment?.ports) || holdsAny(fingerprint, 'adapter')),
      },
    });

  const kept = outdate(record, judged.components).filter((old) => {
    if (!isClear(old) && isRetracted(old)) return false;
    // It rests on many runs, and is judged again once this one is among them.
    if (old.check === TREND_CHECK) return true;
    const ofCheck = freshByCheck.get(old.check);
    // Faults alone say nothing of the other parts.
    const retest = cancelled && !ofCheck?.some(({ part }) => isSamePart(part, old.part)) ? undefined : ofCheck;
    const isFoundAgain =
      old.result === 'error' &&
      retest?.some(
        ({ part, cause, findings, owes }) =>
          owes && isSamePart(part, old.part) && (cause?.kind === 'fabric' || (findings.length > 0 && !old.cause)),
      );
    // An error that has a floor or a debt is a doubt that only as hard a test can lift.
    if (old.result === 'fail' || (old.result === 'error' && (old.bar || (isOwing(old) && !isFoundAgain))))
      return !retest || (old.run === null && old.atMs > startedAtMs) || !settles(retest, old);
    // A warning with a limit in it may be a failure now.
    if (!sameLimits || (!isNoFirmer && old.findings.some(({ expected }) => expected !== undefined))) return false;
    if (atMs - old.atMs < judged.profile.validForDays * DAY_MS && outlasts(catalogue, old, retest)) return true;
    return isNoFirmer && !retest && (cancelled || needed.has(old.check));
  });
  const standsWhole = (id: string) =>
    catalogue.checkWithId(id)?.accruesBy !== undefined &&
    kept.filter((each) => each.check === id && isClear(each)).length ===
      Math.max(1, record.outcomes.filter(({ check }) => check === id).length);
  const isOverruled = (each: Outcome) =>
    kept.some(({ check, part }) => check === each.check && isSamePart(part, each.part)) ||
    (each.part.kind === 'node' && standsWhole(each.check));
  const outcomes = [...kept, ...fresh.filter((each) => !isOverruled(each))];

  return {
    ...withOutcomes(record, withFaultsNoted(catalogue, record.outcomes, outcomes), atMs),
    profile: cancelled && record.profile.name ? record.profile : judged.profile,
    fingerprint,
    gpuCount: counted?.figures?.GPUs?.value ?? record.gpuCount,
    equipment,
    testedAtMs: cancelled ? record.testedAtMs : atMs,
    awaitsRetest: cancelled ? record.awaitsRetest : undefined,
  };
}

/** Those that released versions stored have a cause, and no debt. */
export const isOwing = ({ owes, cause }: Outcome): boolean => owes !== undefined || cause?.kind === 'fabric';

/** A fault that takes another's place in the record does not pay its debt. */
function withDebtsOf({ outcomes }: NodeRecord, fresh: Outcome): Outcome {
  if (fresh.result !== 'fail' && !fresh.owes) return fresh;
  const old = outcomes.find(({ check, part }) => check === fresh.check && isSamePart(part, fresh.part));
  return old?.owes ? { ...fresh, owes: joinDebts(old.owes, fresh.owes) } : fresh;
}

export function withOutcomes(record: NodeRecord, outcomes: Outcome[], atMs: number): NodeRecord {
  const fails = outcomes.some(({ result }) => result === 'fail');
  return { ...record, outcomes, failedAtMs: fails ? (record.failedAtMs ?? atMs) : undefined };
}

/** The record's outcomes, each marked with what the new fingerprint has changed. */
export function outdate({ outcomes, fingerprint }: NodeRecord, now: readonly Component[]): Outcome[] {
  const changes = changesBetween(fingerprint, now);
  if (changes.length === 0) return outcomes;
  return outcomes.map((old) => ({
    ...old,
    outdatedBy: [...(old.outdatedBy ? [old.outdatedBy] : []), ...changes.map(({ text }) => text)].join(
      CHANGE_SEPARATOR,
    ),
    softwareOnly: (!old.outdatedBy || old.softwareOnly === true) && changes.every(({ isSoftware }) => isSoftware),
  }));
}

/** Only a real measurement of the same part replaces a failure: never an error, a skip or silence. A fatal event also needs a reboot. */
export function settles(retest: readonly Outcome[], failure: Outcome): boolean {
  const measured = (each: Outcome) =>
    each.result === 'fail' || (each.result !== 'error' && each.result !== 'skip' && reachesFloor(each, failure));
  if (failure.bootId && retest.some(({ bootId }) => bootId === failure.bootId)) return false;
  const samePart = retest.find(({ part }) => isSamePart(part, failure.part));
  // A profile that states fewer rails has changed the limit, and the rest are no longer the fabric.
  const isGone = failure.part.kind === 'rail' && retest.every(({ part }) => part.kind === 'rail');
  return samePart ? measured(samePart) : (failure.part.kind === 'node' || isGone) && retest.every(measured);
}

/** A retest with no floor to miss, such as one with too few nodes to compare, must reach the old floor. */
function reachesFloor({ figures }: Outcome, { bar: floor }: Outcome): boolean {
  const figure = floor && figures?.[floor.figure];
  return !floor || (figure !== undefined && (figure.value >= floor.value || figure.heldTo.includes(floor.basis)));
}

/** A repair lifts the need for a reboot. Every failure still waits for the retest. */
export function afterRepair(record: NodeRecord): NodeRecord {
  return { ...record, outcomes: record.outcomes.map(({ bootId: _, ...outcome }) => outcome), awaitsRetest: true };
}

/** With its dates corrected. It is returned as it is if none moves. */
export function redated(record: NodeRecord, move: (atMs: number) => number): NodeRecord {
  const { outcomes, testedAtMs, failedAtMs } = record;
  const stays = (atMs?: number | null) => typeof atMs !== 'number' || move(atMs) === atMs;
  if (stays(testedAtMs) && stays(failedAtMs) && outcomes.every(({ atMs }) => stays(atMs))) return record;
  return {
    ...record,
    outcomes: outcomes.map((each) => ({ ...each, atMs: move(each.atMs) })),
    testedAtMs: testedAtMs && move(testedAtMs),
    failedAtMs: failedAtMs && move(failedAtMs),
  };
}

/** The runs that a record's outcomes come from, the oldest first. */
export const runsBehind = cachedBy(({ outcomes }: NodeRecord): string[] => {
  const ends = new Map<string, number>();
  for (const { run, atMs } of outcomes) if (run) ends.set(run, atMs);
  return [...ends].sort(([, a], [, b]) => a - b).map(([run]) => run);
});
