import { z } from 'zod';
import { groupBy } from '../../../../shared/collections.ts';
import { byPciAddress } from '../../../../shared/pci.ts';
import { gbpsToGBps } from '../../../../shared/units.ts';
import { attemptsAt } from '../../kit/attempts.ts';
import { pathFaultsIn } from '../../kit/nccl/findings.ts';
import { ncclHistoryOf, ncclKind } from '../../kit/nccl/kind.ts';
import { type NcclMember, type NcclTask, ncclTaskOf, wholeNode } from '../../kit/nccl/task.ts';
import { type Network, railNetworks } from '../../kit/networks.ts';
import { openingFloor, type PairGroup } from '../../kit/pair-test.ts';
import { hasFailed } from '../../kit/parts.ts';
import { lineRateGbpsOf, railsOf } from '../../kit/rails.ts';
import { profileFloor } from '../../kit/readings.ts';
import { because, blockedBy, type Cause } from '../../model/cause.ts';
import type { Cohort } from '../../model/check.ts';
import { needsRdma } from '../../model/hardware.ts';
import { WHOLE_NODE } from '../../model/part.ts';
import { bytesOf, defineLimits, type Profile, shareSchema, sizeSchema } from '../../model/profile.ts';
import type { Limit } from '../../model/reading.ts';

/** Ring puts every byte on the wire; fewer channels cannot fill a port; and NVLink between nodes would bypass it. */
const RAIL_SETTINGS = { NCCL_ALGO: 'Ring', NCCL_MIN_NCHANNELS: '8', NCCL_MNNVL_ENABLE: '0' };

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

/** With no fabric ports: the first GPU, over whichever network NCCL picks. It is no rail's part, so it clears no rail's failure. */
const ANY_NETWORK: Network = {
  name: 'the network',
  part: WHOLE_NODE,
  rail: 0,
  portOf: () => undefined,
  obstacleOf: () => null,
};

const pairsIn = (cohort: Cohort) =>
  cohort
    .memo(ncclHistoryOf)
    .usable.filter(({ attempt }) => attempt.task.rail !== undefined)
    .map((measured) => ({ measured, faults: pathFaultsIn(cohort.profile, measured) }));

function pathFaultsByPort(cohort: Cohort) {
  const all = cohort
    .memo(pairsIn)
    .flatMap(({ measured: { id, attempt }, faults }) =>
      faults.map((each) => ({ ...each, id, rail: attempt.task.rail })),
    );
  return groupBy(all, ({ node, rail }) => `${node} ${rail}`);
}

/** What a node's own NCCL log holds against it on a rail, and in which attempts. */
export const pathFaultsOn = (cohort: Cohort, node: string, rail?: number) =>
  cohort.memo(pathFaultsByPort).get(`${node} ${rail}`) ?? [];

function obstacleOn(cohort: Cohort, node: string, { rail, part, portOf }: Network): Cause | null {
  if (hasFailed(cohort, node, 'rdma.write', part)) return { kind: 'failed-test', test: 'perftest' };
  return cohort.memo(railsOf).get(node)?.[rail ?? 0]?.gpuAddress
    ? null
    : because(`no GPU is left to drive ${portOf(node)}`);
}

/** An all-reduce between two nodes, on one GPU and one port of each. */
export function railGroupOf(cohort: Cohort): PairGroup<NcclTask> {
  const { profile } = cohort;
  const hasPorts = needsRdma(profile);
  const networks = (hasPorts ? railNetworks(cohort) : [ANY_NETWORK]).map((network) => ({
    ...network,
    obstacleOf: (node: string) =>
      network.obstacleOf(node) ??
      (hasPorts ? obstacleOn(cohort, node, network) : null) ??
      (pathFaultsOn(cohort, node, network.rail).length > 0 ? blockedBy('nccl.transport') : null),
  }));
  // A figure over the wrong path says nothing of the partner.
  const usable = cohort.memo(pairsIn).flatMap(({ measured, faults }) => (faults.length === 0 ? measured : []));
  const steps = [{ collective: 'all_reduce' as const, sizeBytes: bytesOf(railLimits.of(profile).rails.size) }];
  return {
    networks,
    usable,
    dropped: cohort.memo(ncclHistoryOf).dropped,
    attempts: attemptsAt(ncclKind, cohort),
    limits: [...railFloors(profile, cohort.memo(lineRateGbpsOf)), openingFloor('all_reduce', usable)],
    taskFor({ pair, ...placement }) {
      const members = pair.map((node) => railMember(cohort, node, placement.rail));
      return { ...ncclTaskOf(cohort, members, steps, RAIL_SETTINGS), ...placement };
    },
  };
}

function railMember(cohort: Cohort, node: string, rail: number): NcclMember {
  const { gpus } = wholeNode(cohort, node);
  const own = cohort.memo(railsOf).get(node)?.[rail];
  const addresses = gpus.map(({ pciAddress }) => pciAddress).sort(byPciAddress);
  const gpuIndex = Math.max(0, addresses.indexOf(own?.port ? (own.gpuAddress ?? '') : ''));
  return {
    node,
    gpus: gpus.filter(({ pciAddress }) => pciAddress === addresses[gpuIndex]),
    ports: own?.port ? [own.port.name] : [],
    gpuIndex,
  };
}
