import { z } from 'zod';
import { append } from '../../../../shared/collections.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { DEFAULT_BURN_IN_SECONDS } from '../../../../shared/run-options.ts';
import { attemptsAt, historyOf, MAX_SPOILT_ROUNDS } from '../../kit/attempts.ts';
import { benchCodes } from '../../kit/codes.ts';
import { counterFindings, newKernelFindings } from '../../kit/counter-findings.ts';
import { ncclCodes } from '../../kit/nccl/findings.ts';
import { ncclKind } from '../../kit/nccl/kind.ts';
import type { NcclTask } from '../../kit/nccl/task.ts';
import { readingOf, symptomDetails } from '../../kit/readings.ts';
import { guiltyInGroups } from '../../locate/groups.ts';
import { CONFIRMATIONS, isBad } from '../../locate/symptom.ts';
import type { Cohort } from '../../model/check.ts';
import { defineGpuLimits, type Profile, sizeSchema } from '../../model/profile.ts';
import { SYMPTOMS } from '../../model/reading.ts';
import { type Attempt, roundsIn, testedNodesOf } from '../../model/run.ts';
import { decayOf, gpuFaults } from './series.ts';

/** However long it lasts, so that its evidence takes a bounded space. */
const MAX_ROUNDS = 48;
const MIN_ROUND_SECONDS = 5;
/** For making up rounds that a partner spoilt. */
const SPARE_ROUNDS = 16;

export const burnInLimits = defineGpuLimits('burnIn', {
  minHours: z
    .number()
    .positive()
    .max(720)
    .optional()
    .describe("The least that earns a pass where the profile's plan is burn-in; by default 24"),
  size: sizeSchema.default('256MiB').describe('Of the all-reduce that runs beside the matrix products'),
});

export const leastBurnInSeconds = (profile: Profile): number =>
  Math.round((burnInLimits.of(profile).minHours ?? DEFAULT_BURN_IN_SECONDS / 3600) * 3600);

export function burnInShapeOf({ spec, profile }: Cohort) {
  const seconds = spec.durationSeconds ?? leastBurnInSeconds(profile);
  const rounds = Math.max(1, Math.min(MAX_ROUNDS, Math.floor(seconds / MIN_ROUND_SECONDS)));
  return { seconds, rounds, roundSeconds: Math.ceil(seconds / rounds) };
}

export interface BurnInNode {
  state: 'running' | 'done' | 'stopped';
  /** Of the node by itself, and of its collectives with others. */
  findings: Finding[];
  groupFindings: Finding[];
  hadPartners: boolean;
  /** Why it stopped, where no finding says. */
  reason?: string;
}

export function burnInAnalysisOf(cohort: Cohort): Map<string, BurnInNode> {
  const { rounds } = burnInShapeOf(cohort);
  const attempts = attemptsAt(ncclKind, cohort).filter(({ stage }) => stage === 'burn-in');
  const attemptsByNode = new Map<string, Attempt<NcclTask>[]>();
  for (const attempt of attempts) for (const { node } of attempt.task.members) append(attemptsByNode, node, attempt);
  const readings = attempts
    .flatMap(ncclKind.measure)
    .filter(({ usable }) => usable)
    .map((each) => readingOf(each, []));
  const guilty = guiltyInGroups(readings);
  const open = readings.filter((reading) => isBad(reading) && !reading.nodes.some((node) => guilty.has(node)));
  const outOfRounds = roundsIn(cohort.attempts, 'burn-in') >= rounds + SPARE_ROUNDS;

  function conclude(node: string): BurnInNode {
    const own = (attemptsByNode.get(node) ?? []).flatMap(ncclKind.measure);
    const finished = own.filter(({ usable, trouble }) => usable && !trouble);
    const base = {
      findings: [],
      groupFindings: [],
      hadPartners: 2 * finished.filter(({ nodes }) => nodes.length > 1).length > rounds,
    };
    const stopped = (findings: Finding[], reason?: string): BurnInNode => ({
      ...base,
      state: 'stopped',
      findings,
      reason,
    });
    const stoppedInGroup = (finding: Finding) =>
      own.every(({ nodes }) => nodes.length === 1) ? stopped([finding]) : { ...stopped([]), groupFindings: [finding] };

    const local = gpuFaults(cohort, node, own);
    if (local.some(({ severity }) => severity === 'fail')) return stopped(local);
    const guilt = guilty.get(node);
    if (guilt && guilt.symptom !== 'slow')
      return stoppedInGroup(
        ncclCodes.fail(
          `nccl.${guilt.symptom}`,
          symptomDetails(guilt.symptom, 'its collectives in the burn-in', guilt.readings),
        ),
      );
    const counted = [
      ...counterFindings(cohort, node).map(({ finding }) => finding),
      ...newKernelFindings(cohort, node),
    ].find((each) => each.severity === 'fail');
    if (counted) return counted.rail !== undefined ? stoppedInGroup(counted) : stopped([counted]);

    const recent = (attemptsByNode.get(node) ?? []).slice(-MAX_SPOILT_ROUNDS);
    const dropped = historyOf(ncclKind, recent).dropped.get(node);
    if (dropped) return stopped([dropped]);

    const unexplained = open.filter(({ nodes }) => nodes.includes(node));
    const gravest = SYMPTOMS.find((symptom) => unexplained.some((reading) => reading.symptom === symptom));
    const details = gravest && symptomDetails(gravest, 'some of its collectives in the burn-in', unexplained);
    const done = finished.length >= rounds;
    if (details && (unexplained.length > CONFIRMATIONS.hang || (done && gravest === 'wrong-data')))
      return stoppedInGroup(benchCodes.error('test.unsettled', details));
    if (!done)
      return outOfRounds
        ? stopped([], `only ${finished.length} of its ${rounds} rounds finished`)
        : { ...base, state: 'running' };
    return {
      ...base,
      state: 'done',
      findings: [
        ...local,
        ...decayOf(cohort, node, finished),
        ...(details ? [benchCodes.warn('test.unsteady', details)] : []),
      ],
    };
  }

  const eligible = testedNodesOf(cohort.spec, cohort.nodes).filter((node) => !cohort.obstacleTo(node, 'burn-in'));
  return new Map(eligible.map((node) => [node, conclude(node)]));
}
