import { z } from 'zod';
import { append, groupBy, range } from '../../../shared/collections.ts';
import { gbpsToGBps } from '../../../shared/units.ts';
import { outlierFloor } from '../../locate/outliers.ts';
import { concludeRail, type RailConclusions, type RailEvidence } from '../../locate/rail.ts';
import type { PairReading } from '../../locate/uplinks.ts';
import { fabricPortCount, needsGpus, needsRdma } from '../../profiles/hardware.ts';
import { defineLimits, type Profile, shareSchema, sizeSchema } from '../../profiles/profile.ts';
import { type Cohort, isClear } from '../check.ts';
import { leafOf, lineRateGbpsOf, railPart, railsOf } from '../rails.ts';
import { ncclHistoryOf } from './history.ts';
import { requiresGpuDirect, requiresRdma } from './limits.ts';
import { type Measurement, ranksOf } from './measurement.ts';
import {
  type Floor,
  judgedFigure,
  type NcclReading,
  nodesOnSocket,
  peerFloor,
  profileFloor,
  readingOf,
} from './reading.ts';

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

/** The checks whose failure on a port keeps that rail, and no other, out of the benchmarks. */
const PORT_CHECKS = ['rdma.port', 'rdma.address', 'rdma.mtu', 'rdma.pcie', 'pci.acs'];

export type RailReading = NcclReading & PairReading;
export type PathFault = 'socket' | 'no-gpudirect';

export interface RailAnalysis {
  rail: number;
  evidence: RailEvidence<RailReading>;
  conclusions: RailConclusions<RailReading>;
  /** What a node's own NCCL log holds against it, and in which attempts. */
  pathFaults: Map<string, { fault: PathFault; id: string }[]>;
}

/** With no fabric ports there is one rail: the first GPU, over whichever network NCCL picks. */
export const railCountOf = (cohort: Cohort): number => Math.max(1, fabricPortCount(cohort.profile));

export function railObstacle(cohort: Cohort, node: string, rail: number): string | null {
  if (!needsRdma(cohort.profile)) return null;
  if (!needsGpus(cohort.profile)) return 'ports are measured with NCCL, and the profile states no GPU';
  const own = cohort.memo(railsOf).get(node)?.[rail];
  if (!own?.port) return 'its port was not found';
  // Only a port's own state must be known; of the others, only a failure stands in the way.
  const spoilt = PORT_CHECKS.flatMap((check) =>
    cohort.outcomesOf(node, check).filter((each) => (check === 'rdma.port' ? !isClear(each) : each.result === 'fail')),
  ).find(({ part }) => part === railPart(rail) || part === '');
  if (spoilt) return spoilt.reason ?? `not tested because of ${spoilt.findings[0]?.code}`;
  return own.gpuAddress ? null : `no GPU is left to drive ${own.port.name}`;
}

export function railAnalysisOf(cohort: Cohort): RailAnalysis[] {
  const { usable, dropped } = cohort.memo(ncclHistoryOf);
  const pairs = usable
    .filter(({ attempt }) => attempt.task.rail !== undefined)
    .map((each) => ({ each, faults: pathFaultsIn(cohort, each) }));
  const floors = floorsOf(
    cohort,
    pairs.flatMap(({ each, faults }) => (faults.length === 0 && each.attempt.stage === 'pairs' ? [each] : [])),
  );
  const byRail = groupBy(pairs, ({ each }) => each.attempt.task.rail);
  const eligible = cohort.nodes.filter((node) => !dropped.has(node) && !cohort.obstacleTo(node, 'rail'));

  return range(railCountOf(cohort)).map((rail) => {
    const pathFaults: RailAnalysis['pathFaults'] = new Map();
    const readings: RailReading[] = [];
    for (const { each, faults } of byRail.get(rail) ?? []) {
      for (const { node, fault } of faults) append(pathFaults, node, { fault, id: each.id });
      // Such a figure says nothing of the partner.
      if (faults.length === 0)
        readings.push({ ...readingOf(each, floors), soloOnUplink: each.attempt.task.soloOnUplink ?? false });
    }
    const evidence = {
      nodes: eligible.filter((node) => !pathFaults.has(node) && !railObstacle(cohort, node, rail)),
      leafOf: (node: string) => leafOf(cohort, node, rail),
      readings,
    };
    return { rail, evidence, conclusions: concludeRail(evidence), pathFaults };
  });
}

export function railFloors(profile: Profile, lineRateGbps: number | null): Floor[] {
  const { minShare, minBusbwGBps } = railLimits.of(profile).rails;
  const ofLineRate = minShare && lineRateGbps ? minShare * gbpsToGBps(lineRateGbps) : undefined;
  return [
    ...profileFloor(profile, 'nccl.rails.minShare', 'all_reduce', ofLineRate),
    ...profileFloor(profile, 'nccl.rails.minBusbwGBps', 'all_reduce', minBusbwGBps),
  ];
}

/** Peers are judged by the opening rounds alone, so that retests of bad ports do not drag the bar down. */
function floorsOf(cohort: Cohort, opening: Measurement[]): Floor[] {
  const figures = opening.flatMap((each) => judgedFigure(each, 'all_reduce')?.busbwGBps ?? []);
  return [...railFloors(cohort.profile, cohort.memo(lineRateGbpsOf)), peerFloor('all_reduce', outlierFloor(figures))];
}

function pathFaultsIn({ profile }: Cohort, measurement: Measurement): { node: string; fault: PathFault }[] {
  const onSocket = nodesOnSocket(measurement);
  if (onSocket.length > 0) return requiresRdma(profile) ? onSocket.map((node) => ({ node, fault: 'socket' })) : [];
  if (!requiresGpuDirect(profile) || measurement.trouble) return [];
  const staged = measurement.attempt.results.filter((result) => ranksOf(result).some(({ log }) => !log.gdrdma));
  return staged.map(({ node }) => ({ node, fault: 'no-gpudirect' }));
}
