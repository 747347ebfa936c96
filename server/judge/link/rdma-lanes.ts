import type { Finding } from '../../../shared/finding.ts';
import { outlierFloor } from '../../locate/outliers.ts';
import { rdmaLimits } from '../../profiles/link-limits.ts';
import { createLane, type Lane, railSites } from '../bench/lane.ts';
import { peerFloor, profileCeiling, profileFloor, readingOf, valuesOf } from '../bench/readings.ts';
import type { Cohort } from '../check.ts';
import { lineRateGbpsOf } from '../rails.ts';
import { linkHistoryOf } from './measurement.ts';

export function rdmaLanesOf(cohort: Cohort): { lanes: Lane[]; dropped: Map<string, Finding> } {
  const { profile } = cohort;
  const { usable, dropped } = linkHistoryOf(cohort.attempts.filter(({ task }) => task.kind === 'rdma'));
  const { minShare, maxLatencyUs } = rdmaLimits.of(profile).write ?? {};
  const opening = usable.filter(({ attempt }) => attempt.stage === 'pairs');
  const floorGbps = minShare && minShare * (cohort.memo(lineRateGbpsOf) ?? 0);
  const limits = [
    ...['write', 'write-gpu'].flatMap((figure) => [
      ...profileFloor(profile, 'rdma.write.minShare', figure, floorGbps),
      peerFloor(figure, outlierFloor(valuesOf(opening, figure))),
    ]),
    ...profileCeiling(profile, 'rdma.write.maxLatencyUs', 'latency', maxLatencyUs),
  ];
  const eligible = cohort.nodes.filter((node) => !dropped.has(node) && !cohort.obstacleTo(node, 'rdma.write'));
  const readingsOn = (rail?: number) =>
    usable.filter(({ attempt }) => attempt.task.rail === rail).map((each) => readingOf(each, limits));
  return { lanes: railSites(cohort).map((site) => createLane(cohort, site, eligible, readingsOn(site.rail))), dropped };
}
