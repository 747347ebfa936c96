import { z } from 'zod';
import { append, groupBy } from '../../../shared/collections.ts';
import { gbpsToGBps } from '../../../shared/units.ts';
import { because } from '../../engine/model/cause.ts';
import { isSamePart, WHOLE_NODE } from '../../engine/model/part.ts';
import { outlierFloor } from '../../locate/outliers.ts';
import { needsRdma } from '../../profiles/hardware.ts';
import { defineLimits, type Profile, shareSchema, sizeSchema } from '../../profiles/profile.ts';
import { createLane, type Lane, type LaneSite, railSites } from '../bench/lane.ts';
import { type Limit, peerFloor, profileFloor, readingOf, valuesOf } from '../bench/readings.ts';
import type { Cohort } from '../check.ts';
import { lineRateGbpsOf, railsOf } from '../rails.ts';
import { ncclHistoryOf } from './measurement.ts';
import { type PathFault, pathFaultsIn } from './transport.ts';

export const railLimits = defineLimits('nccl', {
  rails: z
    .strictObject({
      size: sizeSchema
        .default('512MiB')
        .describe('Of the all-reduce on each rail; smaller ones do not fill a 400 Gb/s port'),
      minShare: shareSchema.optional().describe("The floor, as a share of a port's line rate"),
      minBusbwGBps: z.number().positive().optional().describe('The floor, as a figure'),
    })
    .prefault({}),
});

export function railFloors(profile: Profile, lineRateGbps: number | null): Limit[] {
  const { minShare, minBusbwGBps } = railLimits.of(profile).rails;
  const ofLineRate = minShare && lineRateGbps ? minShare * gbpsToGBps(lineRateGbps) : undefined;
  return [
    ...profileFloor(profile, 'nccl.rails.minShare', 'all_reduce', ofLineRate),
    ...profileFloor(profile, 'nccl.rails.minBusbwGBps', 'all_reduce', minBusbwGBps),
  ];
}

export interface NcclLane extends Lane {
  /** What a node's own NCCL log holds against it, and in which attempts. */
  pathFaults: Map<string, { fault: PathFault; id: string }[]>;
}

/** With no fabric ports: the first GPU, over whichever network NCCL picks. It is no rail's part, so it clears no rail's failure. */
const ANY_NETWORK: LaneSite = {
  name: 'the network',
  part: WHOLE_NODE,
  rail: 0,
  portOf: () => undefined,
  obstacleOf: () => null,
};

function sitesOf(cohort: Cohort): LaneSite[] {
  if (!needsRdma(cohort.profile)) return [ANY_NETWORK];
  return railSites(cohort).map((site, rail) => ({
    ...site,
    obstacleOf: (node) =>
      site.obstacleOf(node) ??
      (cohort
        .outcomesOf(node, 'rdma.write')
        .some(({ part, result }) => isSamePart(part, site.part) && result === 'fail')
        ? { kind: 'failed-test' as const, test: 'perftest' }
        : null) ??
      (cohort.memo(railsOf).get(node)?.[rail]?.gpuAddress
        ? null
        : because(`no GPU is left to drive ${site.portOf(node)}`)),
  }));
}

export function ncclLanesOf(cohort: Cohort): NcclLane[] {
  const { profile } = cohort;
  const { usable, dropped } = cohort.memo(ncclHistoryOf);
  const pairs = usable
    .filter(({ attempt }) => attempt.task.rail !== undefined)
    .map((each) => ({ each, faults: pathFaultsIn(profile, each) }));
  // Peers are judged by the opening rounds alone, so that retests of bad ports do not drag the bar down.
  const opening = pairs.flatMap(({ each, faults }) =>
    faults.length === 0 && each.attempt.stage === 'pairs' ? [each] : [],
  );
  const limits = [
    ...railFloors(profile, cohort.memo(lineRateGbpsOf)),
    peerFloor('all_reduce', outlierFloor(valuesOf(opening, 'all_reduce'))),
  ];
  const byRail = groupBy(pairs, ({ each }) => each.attempt.task.rail);
  const eligible = cohort.nodes.filter((node) => !dropped.has(node) && !cohort.obstacleTo(node, 'rail'));

  return sitesOf(cohort).map((site) => {
    const own = byRail.get(site.rail) ?? [];
    const pathFaults: NcclLane['pathFaults'] = new Map();
    for (const { each, faults } of own)
      for (const { node, fault } of faults) append(pathFaults, node, { fault, id: each.id });
    // A figure over the wrong path says nothing of the partner.
    const readings = own.flatMap(({ each, faults }) => (faults.length === 0 ? [readingOf(each, limits)] : []));
    return {
      ...createLane(
        cohort,
        site,
        eligible.filter((node) => !pathFaults.has(node)),
        readings,
      ),
      pathFaults,
    };
  });
}
