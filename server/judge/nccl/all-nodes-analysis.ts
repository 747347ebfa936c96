import { z } from 'zod';
import { gbpsToGBps } from '../../../shared/units.ts';
import { type Narrowing, narrow } from '../../locate/narrow.ts';
import { fabricPortCount } from '../../profiles/hardware.ts';
import { defineLimits, type Profile, shareSchema } from '../../profiles/profile.ts';
import { type BenchReading, type Limit, profileCeiling, profileFloor, readingOf } from '../bench/readings.ts';
import type { Cohort } from '../check.ts';
import { lineRateGbpsOf } from '../rails.ts';
import { collectiveFloors, collectiveLimits } from './limits.ts';
import { ncclHistoryOf, P99 } from './measurement.ts';
import { suspectIn } from './suspects.ts';
import { pathFaultsIn } from './transport.ts';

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

export interface AllNodesAnalysis extends Narrowing<BenchReading> {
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
  const readings: BenchReading[] = [];
  for (const each of usable.filter(({ attempt }) => attempt.stage === 'all-nodes')) {
    const fallen = pathFaultsIn(profile, each);
    for (const { node } of fallen) onSocket.set(node, each.id);
    if (fallen.length === 0) readings.push(readingOf(each, floors));
  }
  const survivors = cohort.nodes.filter(
    (node) => !dropped.has(node) && !onSocket.has(node) && !cohort.obstacleTo(node, 'nccl.all-nodes'),
  );
  return { ...narrow(survivors, readings, ({ measured }) => suspectIn(cohort, measured)), onSocket };
}
