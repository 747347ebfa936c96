import { z } from 'zod';
import { groupBy, groupsOf, range } from '../../../../shared/collections.ts';
import { required } from '../../../../shared/errors.ts';
import { byPciAddress } from '../../../../shared/pci.ts';
import { gbpsToGBps } from '../../../../shared/units.ts';
import { attemptsAt } from '../../kit/attempts.ts';
import { lineRateGbpsOf, railsOn } from '../../kit/layout.ts';
import { pathFaultsIn } from '../../kit/nccl/findings.ts';
import { ncclHistoryOf, ncclKind } from '../../kit/nccl/kind.ts';
import { type NcclMember, type NcclTask, ncclTaskOf, wholeNode } from '../../kit/nccl/task.ts';
import { type Network, railNetworks } from '../../kit/networks.ts';
import { openingFloor, type PairGroup } from '../../kit/pair-test.ts';
import { hasFailed } from '../../kit/parts.ts';
import { profileFloor, shareFloors } from '../../kit/readings.ts';
import { because, blockedBy, type Cause } from '../../model/cause.ts';
import type { Cohort } from '../../model/check.ts';
import { fabricPortCount, needsRdma } from '../../model/hardware.ts';
import { WHOLE_NODE } from '../../model/part.ts';
import { bytesOf, defineLimits, type Profile, shareSchema, sizeSchema } from '../../model/profile.ts';
import type { Limit, Measured } from '../../model/reading.ts';
import type { Attempt } from '../../model/run.ts';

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
      maxGbps: z.number().positive().optional().describe("What one GPU's PCIe link carries. No share asks for more"),
    })
    .prefault({}),
});

export function railFloors(profile: Profile, lineRateGbps: number | null): Limit[] {
  const { minShare, minBusbwGBps, maxGbps = Infinity } = railLimits.of(profile).rails;
  return [
    ...shareFloors(
      profile,
      'nccl.rails.minShare',
      'all_reduce',
      minShare,
      gbpsToGBps(lineRateGbps ?? 0),
      gbpsToGBps(maxGbps),
    ),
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
  const all = cohort.memo(pairsIn).flatMap(({ measured: { id, attempt }, faults }) =>
    faults.map((each) => ({
      ...each,
      id,
      rail: attempt.task.rail,
      result: attempt.results.find(({ node }) => node === each.node),
    })),
  );
  return groupBy(all, ({ node, rail }) => `${node} ${rail}`);
}

/** What a node's own NCCL log holds against it on a rail, and in which attempts. */
export const pathFaultsOn = (cohort: Cohort, node: string, rail?: number) =>
  cohort.memo(pathFaultsByPort).get(`${node} ${rail}`) ?? [];

function obstacleOn(cohort: Cohort, node: string, { rail = 0, way = 0, part, portOf }: Network): Cause | null {
  if (hasFailed(cohort, node, 'rdma.write', part)) return { kind: 'failed-test', test: 'perftest' };
  return railsOn(cohort, node)[rail]?.ways[way] ? null : because(`no GPU is left to drive ${portOf(node)}`);
}

/** Every GPU's way over every rail. Those that share a port or a GPU, on any node, take turns. */
export function turnsOf(cohort: Cohort): { rail: number; way: number }[][] {
  const layouts = groupsOf(
    cohort.nodes.map((node) => railsOn(cohort, node).map(({ ways }) => ways.map(({ gpuAddress }) => gpuAddress))),
    (gpus) => JSON.stringify(gpus),
  ).map(([first]) => first);
  const rails = range(Math.max(1, fabricPortCount(cohort.profile)));
  const wayCountOf = (rail: number) => Math.max(1, ...layouts.map((gpus) => gpus[rail]?.length ?? 0));
  const all = rails.flatMap((rail) => range(wayCountOf(rail)).map((way) => ({ rail, way })));

  const turns: (typeof all)[] = [];
  for (const each of all.sort((a, b) => a.way - b.way)) {
    const meets = ({ rail, way }: typeof each) =>
      rail === each.rail ||
      layouts.some((gpus) => gpus[rail]?.[way] && gpus[rail][way] === gpus[each.rail]?.[each.way]);
    const turn = turns.find((others) => !others.some(meets));
    if (turn) turn.push(each);
    else turns.push([each]);
  }
  return turns;
}

const isDetour = ({ attempt }: Measured<NcclTask>) => attempt.task.members.some((member) => member.isDetour);

/** An all-reduce between two nodes, on one GPU and one port of each. */
export function railGroupsOf(cohort: Cohort): PairGroup<NcclTask>[] {
  const { profile } = cohort;
  const hasPorts = needsRdma(profile);
  const rails = hasPorts ? railNetworks(cohort) : [ANY_NETWORK];
  // A figure over the wrong path says nothing of the partner.
  const usable = cohort.memo(pairsIn).flatMap(({ measured, faults }) => (faults.length === 0 ? measured : []));
  const [direct, detours] = [usable.filter((each) => !isDetour(each)), usable.filter(isDetour)];
  const floors = [...railFloors(profile, cohort.memo(lineRateGbpsOf)), openingFloor('all_reduce', direct)];
  const steps = [{ collective: 'all_reduce' as const, sizeBytes: bytesOf(railLimits.of(profile).rails.size) }];

  function networkOf({ rail, way }: { rail: number; way: number }): Network {
    const network = { ...required(rails[rail], 'the rail'), way };
    const obstacleOf = (node: string) =>
      network.obstacleOf(node) ??
      (hasPorts ? obstacleOn(cohort, node, network) : null) ??
      (pathFaultsOn(cohort, node, rail).length > 0 ? blockedBy('nccl.transport') : null);
    return { ...network, obstacleOf };
  }

  /** A detour is as slow as the CPUs make it, so it is compared only with the same one of other nodes. */
  function limitsOn({ rail, way }: Network): Limit[] {
    const alike = detours.filter(({ attempt: { task } }) => task.rail === rail && task.way === way);
    return alike.length > 0 ? [openingFloor('all_reduce', alike)] : floors;
  }

  return cohort.memo(turnsOf).map((turn) => {
    const wayOn = new Map<number | undefined, number>(turn.map(({ rail, way }) => [rail, way]));
    const isOwn = ({ task }: Attempt<NcclTask>) => wayOn.get(task.rail) === (task.way ?? 0);
    return {
      networks: turn.map(networkOf),
      usable: usable.filter(({ attempt }) => isOwn(attempt)),
      dropped: cohort.memo(ncclHistoryOf).dropped,
      attempts: attemptsAt(ncclKind, cohort).filter(isOwn),
      limitsOn,
      taskFor({ pair, ...placement }) {
        const way = wayOn.get(placement.rail) ?? 0;
        const members = pair.map((node) => railMember(cohort, node, placement.rail, way));
        return { ...ncclTaskOf(cohort, members, steps, RAIL_SETTINGS), ...placement, ...(way > 0 && { way }) };
      },
    };
  });
}

function railMember(cohort: Cohort, node: string, rail: number, way: number): NcclMember {
  const { gpus } = wholeNode(cohort, node);
  const { port, ways = [] } = railsOn(cohort, node)[rail] ?? {};
  const addresses = gpus.map(({ pciAddress }) => pciAddress).sort(byPciAddress);
  const gpuIndex = Math.max(0, addresses.indexOf(ways[way]?.gpuAddress ?? ''));
  return {
    node,
    gpus: gpus.filter(({ pciAddress }) => pciAddress === addresses[gpuIndex]),
    ports: port ? [port.name] : [],
    gpuIndex,
    ...(ways[way]?.isDetour && { isDetour: true }),
  };
}
