import { z } from 'zod';
import { gbpsToGBps } from '../../../../shared/units.ts';
import { eligibleIn } from '../../kit/attempts.ts';
import { pathFaultsIn } from '../../kit/nccl/findings.ts';
import { ncclHistoryOf } from '../../kit/nccl/kind.ts';
import { collectiveFloors, collectiveLimits } from '../../kit/nccl/limits.ts';
import { P99 } from '../../kit/nccl/measure.ts';
import { type NcclTask, ncclTaskOf, stepsOf, wholeNode } from '../../kit/nccl/task.ts';
import { lineRateGbpsOf } from '../../kit/rails.ts';
import { profileCeiling, profileFloor, readingOf } from '../../kit/readings.ts';
import { type Narrowing, narrow } from '../../locate/narrow.ts';
import { groupKeyOf } from '../../locate/symptom.ts';
import type { Cohort } from '../../model/check.ts';
import { fabricPortCount } from '../../model/hardware.ts';
import { defineLimits, type Profile, shareSchema } from '../../model/profile.ts';
import type { Limit, Reading } from '../../model/reading.ts';
import { suspectIn } from './suspects.ts';
export const allNodesLimits = defineLimits('nccl', {
  allNodes: z
    .strictObject({
      ...collectiveLimits(['all_reduce', 'all_gather', 'reduce_scatter']),
      minShare: shareSchema
        .optional()
        .describe("The all-reduce floor, as a share of the line rate of all a node's fabric ports"),
      maxP99Us: z.number().positive().optional().describe("The p99 time of an all-reduce at the sweep's smallest size"),
    })
    .prefault({}),
});

export interface AllNodesAnalysis extends Narrowing<Reading> {
  /** Nodes that fell back to TCP, each with the attempt that shows it. */
  onSocket: Map<string, string>;
}

export function allNodesFloors(profile: Profile, lineRateGbps: number | null): Limit[] {
  const { minShare, minBusbwGBps, maxP99Us } = allNodesLimits.of(profile).allNodes;
  const ofLineRate = (minShare ?? 0) * gbpsToGBps(lineRateGbps ?? 0) * fabricPortCount(profile);
  return [
    ...collectiveFloors(profile, 'nccl.allNodes.minBusbwGBps', minBusbwGBps),
    ...profileFloor(profile, 'nccl.allNodes.minShare', 'all_reduce', ofLineRate || undefined),
    ...profileCeiling(profile, 'nccl.allNodes.maxP99Us', P99.figure, maxP99Us),
  ];
}

export function allNodesAnalysisOf(cohort: Cohort): AllNodesAnalysis {
  const { profile } = cohort;
  const { usable, dropped } = cohort.memo(ncclHistoryOf);
  const floors = allNodesFloors(profile, cohort.memo(lineRateGbpsOf));

  const onSocket = new Map<string, string>();
  const readings: Reading[] = [];
  for (const each of usable.filter(({ attempt }) => attempt.stage === 'all-nodes')) {
    const fallen = pathFaultsIn(profile, each);
    for (const { node } of fallen) onSocket.set(node, each.id);
    if (fallen.length === 0) readings.push(readingOf(each, floors));
  }
  const survivors = eligibleIn(cohort, 'nccl.all-nodes', dropped).filter((node) => !onSocket.has(node));
  return { ...narrow(survivors, readings, ({ measured }) => suspectIn(cohort, measured)), onSocket };
}

/** Every surviving node together, and smaller groups while a fault is being narrowed down. */
export function planAllNodes(cohort: Cohort): NcclTask[] {
  const { next, group } = cohort.memo(allNodesAnalysisOf);
  const limits = allNodesLimits.of(cohort.profile).allNodes;
  return next.map((nodes) => {
    // A limit on small messages needs the sweep in the smaller groups too.
    const steps = stepsOf(cohort, limits, nodes.length === group.length || limits.maxP99Us !== undefined);
    return ncclTaskOf(
      cohort,
      nodes.map((node) => wholeNode(cohort, node)),
      steps,
      limits.env,
    );
  });
}

/** The all-node attempts of the group that the run ended with, held to this cohort's limits. */
export function lastGroupOf(cohort: Cohort): Reading[] {
  const floors = allNodesFloors(cohort.profile, cohort.memo(lineRateGbpsOf));
  const all = cohort.memo(ncclHistoryOf).usable.filter(({ attempt }) => attempt.stage === 'all-nodes');
  const last = all.at(-1);
  const isAlone = all.filter(({ attempt }) => attempt.round === last?.attempt.round).length === 1;
  return isAlone
    ? all
        .filter(({ nodes }) => groupKeyOf(nodes) === groupKeyOf(last?.nodes ?? []))
        .map((each) => readingOf(each, floors))
    : [];
}
