import { isPresent, largestGroup, naturalOrder, range } from '../../../shared/collections.ts';
import type { Facts } from '../../../shared/facts/index.ts';
import type { RdmaPort } from '../../../shared/facts/rdma.ts';
import { byPciAddress } from '../../../shared/pci.ts';
import { matchesWildcard } from '../../../shared/text.ts';
import type { Cohort } from '../model/check.ts';
import { fabricPortCount, rdmaHardware } from '../model/hardware.ts';
import type { Profile } from '../model/profile.ts';
import { farEndsIn } from './cables.ts';
import { createPciDistance, type PciDistance, SAME_SWITCH } from './pci-distance.ts';

export interface Rail {
  rail: number;
  /** Null where the node lacks it. */
  port: RdmaPort | null;
  gpuAddress: string | null;
  /** Another port that fits just as well, so that this choice is a guess. */
  rival?: string;
}

/** The profile's keys that say which ports are the rails. */
export const RAIL_KEYS = ['rdma.names', 'rdma.rails'];

type Link = Omit<Rail, 'rail'> & { port: RdmaPort };

/** Each node's rails. A node that lacks a port takes its numbering from the complete nodes, so it is not renumbered. */
export function railsOf(cohort: Cohort): Map<string, Rail[]> {
  const { profile } = cohort;
  const count = fabricPortCount(profile);
  const { rails: mapped } = rdmaHardware.of(profile);
  if (mapped) return new Map(cohort.nodes.map((node) => [node, mappedRails(cohort.factsOf(node), mapped)]));

  const linksByNode = new Map(cohort.nodes.map((node) => [node, linksOf(cohort.factsOf(node), profile)]));
  const complete = [...linksByNode].filter(([, links]) => links.length === count);
  const [[model, modelLinks] = []] = largestGroup(complete, ([, links]) =>
    links.map(({ port }) => slotOf(port)).join(),
  );
  const usual = modelLinks?.map(({ port }) => slotOf(port)) ?? [];
  // What is a storage port on the other nodes must not stand in for a missing one here.
  const others = (cohort.factsOf(model ?? '').rdma?.value?.ports ?? [])
    .map(slotOf)
    .filter((slot) => !usual.includes(slot));

  return new Map(
    [...linksByNode].map(([node, links]) => {
      const facts = cohort.factsOf(node);
      const own = links.some(({ port }) => others.includes(slotOf(port))) ? linksOf(facts, profile, others) : links;
      return [node, numbered(own, count, usual, gpuAddressesOf(facts))];
    }),
  );
}

/** The profile's rate, or else the commonest among the fabric ports that are up. */
export function lineRateGbpsOf(cohort: Cohort): number | null {
  const ports = [...cohort.memo(railsOf).values()].flat().map(({ port }) => port);
  const rates = ports.map((port) => (port?.state === 'ACTIVE' ? port.rateGbps : null)).filter(isPresent);
  return (
    rdmaHardware.of(cohort.profile).rateGbps ??
    largestGroup(
      rates.sort((a, b) => b - a),
      String,
    )[0] ??
    null
  );
}

export const farEndsOf = (cohort: Cohort) => farEndsIn(cohort, cohort.memo(railsOf));

export const leafOf = (cohort: Cohort, node: string, rail: number): string | null =>
  cohort.memo(farEndsOf).get(node)?.[rail]?.leaf ?? null;

const slotOf = (port: RdmaPort) => `${port.pciAddress ?? port.name}/${port.name.split(':').at(-1)}`;

function gpuAddressesOf(facts: Facts): string[] {
  const onBus = facts.pci?.value?.devices.filter(({ role }) => role === 'gpu').map(({ address }) => address) ?? [];
  const driven = facts.gpus?.value?.gpus.map(({ pciAddress }) => pciAddress).filter(isPresent) ?? [];
  return [...new Set([...onBus, ...driven])].sort(byPciAddress);
}

function isNamed(port: RdmaPort, pattern: string): boolean {
  return [port.name, port.name.split(':')[0], port.pciAddress].some((name) => name && matchesWildcard(name, pattern));
}

function mappedRails(facts: Facts, mapped: { port: string; gpu: number }[]): Rail[] {
  const gpus = gpuAddressesOf(facts);
  return mapped.map(({ port: name, gpu }, rail) => ({
    rail,
    port: facts.rdma?.value?.ports.find((port) => isNamed(port, name)) ?? null,
    gpuAddress: gpus[gpu] ?? null,
  }));
}

/** The fabric ports in PCI order, each with the nearest GPU that no nearer port has taken. */
function linksOf(facts: Facts, profile: Profile, excludedSlots: string[] = []): Link[] {
  const count = fabricPortCount(profile);
  const gpus = gpuAddressesOf(facts);
  const distance = createPciDistance(facts.pci?.value?.devices ?? []);
  const inOrder = (a: RdmaPort, b: RdmaPort) =>
    byPciAddress(a.pciAddress ?? '', b.pciAddress ?? '') || naturalOrder(a.name, b.name);
  const ports = candidatesOf(facts, profile, gpus, distance)
    .filter((port) => !excludedSlots.includes(slotOf(port)))
    .sort(inOrder);

  // Among more ports than are needed, the fastest come first, then those that are down, and slower networks last.
  const fastestGbps = Math.max(...ports.map((port) => (port.state === 'ACTIVE' && port.rateGbps) || 0));
  const idleness = (port: RdmaPort) =>
    ports.length <= count ? 0 : port.state !== 'ACTIVE' ? 1 : port.rateGbps === fastestGbps ? 0 : 2;
  // The sort is stable, so other ties go by address.
  const options = ports
    .flatMap((port) =>
      gpus.map((gpuAddress) => ({ port, gpuAddress, distance: distance(port.pciAddress, gpuAddress) })),
    )
    .sort((a, b) => a.distance - b.distance || idleness(a.port) - idleness(b.port));
  const links: Link[] = [];
  for (const { port, gpuAddress } of options) {
    if (!links.some((link) => link.port === port || link.gpuAddress === gpuAddress)) links.push({ port, gpuAddress });
  }
  const spare = ports
    .filter((port) => !links.some((link) => link.port === port))
    .sort((a, b) => idleness(a) - idleness(b))
    .map((port) => ({ port, gpuAddress: null }));
  const chosen = [...links, ...spare].slice(0, count).sort((a, b) => inOrder(a.port, b.port));

  const passedOver = ports.filter((port) => idleness(port) === 0 && !chosen.some((link) => link.port === port));
  return chosen.map((link) => {
    const rival = passedOver.find(
      (port) => distance(port.pciAddress, link.gpuAddress) <= distance(link.port.pciAddress, link.gpuAddress),
    );
    return rival ? { ...link, rival: rival.name } : link;
  });
}

/** Tells fabric ports from storage and management ones by where and what they are, so that none stands in for a missing one. */
function candidatesOf(facts: Facts, profile: Profile, gpus: string[], distance: PciDistance): RdmaPort[] {
  const { names, linkLayer } = rdmaHardware.of(profile);
  const all = facts.rdma?.value?.ports ?? [];
  if (names) return all.filter((port) => names.some((name) => isNamed(port, name)));

  const ofLayer = all.filter((port) => port.linkLayer === linkLayer);
  const ports = ofLayer.length > 0 ? ofLayer : [...all];
  const count = fabricPortCount(profile);
  const most = (some: RdmaPort[], others: RdmaPort[]) => (some.length > count / 2 ? some : others);
  const near = most(
    ports.filter((port) => gpus.some((gpu) => distance(port.pciAddress, gpu) <= SAME_SWITCH)),
    ports,
  );
  const sameLayer = most(
    largestGroup(near, (port) => String(port.linkLayer)),
    near,
  );
  // A replacement adapter may be another board, so boards only decide among more ports than are needed.
  return sameLayer.length > count
    ? most(
        largestGroup(sameLayer, (port) => String(port.board)),
        sameLayer,
      )
    : sameLayer;
}

function numbered(links: Link[], count: number, usualSlots: string[], gpus: string[]): Rail[] {
  const bySlot = links.map(({ port }) => usualSlots.indexOf(slotOf(port)));
  const byGpu = links.map(({ gpuAddress }) => (gpus.length === count ? gpus.indexOf(gpuAddress ?? '') : -1));
  const known = links.length < count ? [bySlot, byGpu].find((numbers) => !numbers.includes(-1)) : undefined;
  const numbers = known ?? range(links.length);
  return range(count).map((rail) => ({ rail, port: null, gpuAddress: null, ...links[numbers.indexOf(rail)] }));
}

/** Whether the profile was chosen by the GPUs alone, so that its fabric is only the usual one for them. */
export const isFabricGuessed = ({ spec, profile }: Cohort): boolean =>
  spec.candidates.some((candidate) => candidate.profile === profile);
