import { isPresent, largestGroup, range } from '../../../shared/collections.ts';
import { required } from '../../../shared/errors.ts';
import type { Facts } from '../../../shared/facts/index.ts';
import type { RdmaPort } from '../../../shared/facts/rdma.ts';
import type { Cohort } from '../model/check.ts';
import { fabricPortCount, rdmaHardware } from '../model/hardware.ts';
import type { NodeLayout, Rail } from '../model/layout.ts';
import { farEndsIn } from './cables.ts';
import type { FabricPort } from './fabric-ports.ts';
import { fabricPortsUnder, geographyOf, isNamed, slotOf } from './fabric-ports.ts';
import { cliqueOf, gpuAddressesOf } from './gpu-board.ts';
import { capacityGbpsOf } from './links.ts';
import { SAME_SWITCH, shareOut } from './pci-distance.ts';

/** The profile's keys that say which ports are the rails. */
export const RAIL_KEYS = ['rdma.names', 'rdma.rails'];

export function layoutsOf(cohort: Cohort): Map<string, NodeLayout> {
  const railsByNode = railsOf(cohort);
  const farEnds = farEndsIn(cohort, railsByNode);
  return new Map(
    [...railsByNode].map(([node, rails]) => {
      const facts = cohort.factsOf(node);
      return [
        node,
        { gpuAddresses: gpuAddressesOf(facts), rails, farEnds: farEnds.get(node) ?? [], clique: cliqueOf(facts) },
      ];
    }),
  );
}

export const layoutOf = (cohort: Cohort, node: string): NodeLayout =>
  required(cohort.memo(layoutsOf).get(node), `the layout of ${node}`);

export const railsOn = (cohort: Cohort, node: string): Rail[] => cohort.memo(layoutsOf).get(node)?.rails ?? [];

export const leafOf = (cohort: Cohort, node: string, rail: number): string | null =>
  cohort.memo(layoutsOf).get(node)?.farEnds[rail]?.leaf ?? null;

/** The profile's rate, or else the commonest among the fabric's links that are up. */
export function lineRateGbpsOf(cohort: Cohort): number | null {
  const ports = cohort.nodes.flatMap((node) => railsOn(cohort, node).map(({ port }) => port));
  const rates = ports.map((port) => (port?.state === 'ACTIVE' ? capacityGbpsOf(port) : null)).filter(isPresent);
  return (
    rdmaHardware.of(cohort.profile).rateGbps ??
    largestGroup(
      rates.sort((a, b) => b - a),
      String,
    )[0] ??
    null
  );
}

/** A node that lacks a port takes its numbering from the complete nodes, so it is not renumbered. */
function railsOf(cohort: Cohort): Map<string, Rail[]> {
  const { profile } = cohort;
  const count = fabricPortCount(profile);
  const { rails: mapped } = rdmaHardware.of(profile);
  if (mapped) return new Map(cohort.nodes.map((node) => [node, mappedRails(cohort.factsOf(node), mapped)]));

  const byNode = new Map(cohort.nodes.map((node) => [node, fabricPortsUnder(cohort.factsOf(node), profile)]));
  const slotsOf = (links: FabricPort[]) => links.map(({ port }) => slotOf(port));
  const complete = [...byNode].filter(([, links]) => links.length === count);
  const [[model = '', modelLinks = []] = []] = largestGroup(complete, ([, links]) => slotsOf(links).join());
  const usual = slotsOf(modelLinks);
  // What is a storage port on the other nodes must not stand in for a missing one here.
  const others = (cohort.factsOf(model).rdma?.value?.ports ?? []).map(slotOf).filter((slot) => !usual.includes(slot));

  return new Map(
    [...byNode].map(([node, links]) => {
      const facts = cohort.factsOf(node);
      const own = slotsOf(links).some((slot) => others.includes(slot))
        ? fabricPortsUnder(facts, profile, others)
        : links;
      return [node, numbered(own, usual, facts, count)];
    }),
  );
}

/** A rail, and the GPUs that are its own. */
type Placed = Omit<Rail, 'ways'> & { gpus: string[] };

/** Where every path is as long, as in a virtual machine, ports and GPUs are matched in their order. */
function nearnessIn(facts: Facts, ports: RdmaPort[], count: number) {
  const { gpus, distance } = geographyOf(facts);
  const gap = (port: RdmaPort, gpu: string) =>
    Math.abs((ports.indexOf(port) + 0.5) / ports.length - (gpus.indexOf(gpu) + 0.5) / gpus.length);
  return (port: RdmaPort, gpu: string) => distance(port, gpu) + (count === gpus.length ? 0 : gap(port, gpu) / 2);
}

function numbered(links: FabricPort[], usualSlots: string[], facts: Facts, count: number): Rail[] {
  const { gpus, distance, toNearestGpu } = geographyOf(facts);
  const ports = links.map(({ port }) => port);
  const nearness = nearnessIn(facts, ports, count);
  // Each port has a GPU of its own if it can. Where they outnumber the GPUs, it rather shares one than takes a far one.
  const own = [...shareOut(ports, gpus, 1, nearness)].filter(
    ([port, gpu]) => count === gpus.length || distance(port, gpu) <= Math.max(SAME_SWITCH, toNearestGpu(port)),
  );
  const left = ports.filter((port) => !own.some(([other]) => other === port));
  const gpuOf = new Map([...own, ...shareOut(left, gpus, Math.ceil(left.length / gpus.length), nearness)]);

  const bySlot = ports.map((port) => usualSlots.indexOf(slotOf(port)));
  const byGpu = ports.map((port) => (gpus.length === count ? gpus.indexOf(gpuOf.get(port) ?? '') : -1));
  const known = links.length < count ? [bySlot, byGpu].find((numbers) => !numbers.includes(-1)) : undefined;
  const numbers = known ?? range(links.length);
  const rails = range(count).map((rail): Placed => {
    const link = links[numbers.indexOf(rail)];
    return { rail, port: null, ...link, gpus: [link && gpuOf.get(link.port)].filter(isPresent) };
  });
  return withWays(rails, facts);
}

function mappedRails(facts: Facts, mapped: { port: string; gpu: number | number[] }[]): Rail[] {
  const gpus = gpuAddressesOf(facts);
  const rails = mapped.map(({ port: name, gpu }, rail) => ({
    rail,
    port: facts.rdma?.value?.ports.find((port) => isNamed(port, name)) ?? null,
    gpus: [gpu].flat().flatMap((index) => gpus[index] ?? []),
  }));
  return withWays(rails, facts);
}

/** Every GPU that has no port of its own shares the nearest, unless its own may be one that the node lacks. */
function withWays(rails: Placed[], facts: Facts): Rail[] {
  const { gpus, distance } = geographyOf(facts);
  const ports = rails.flatMap(({ port }) => port ?? []);
  const left = ports.length < rails.length ? [] : gpus.filter((gpu) => !rails.some((rail) => rail.gpus.includes(gpu)));
  const nearness = nearnessIn(facts, ports, rails.length);
  const shared = [...shareOut(left, ports, Math.ceil(left.length / ports.length), (gpu, port) => nearness(port, gpu))];
  return rails.map(({ gpus: own, ...rail }) => {
    const others = shared.flatMap(([gpuAddress, port]) =>
      port === rail.port ? { gpuAddress, isDetour: distance(port, gpuAddress) > SAME_SWITCH } : [],
    );
    return {
      ...rail,
      ways: rail.port ? [...own.map((gpuAddress) => ({ gpuAddress, isDetour: false })), ...others] : [],
    };
  });
}
