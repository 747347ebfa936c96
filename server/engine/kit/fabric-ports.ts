import { groupsOf, largestGroup, naturalOrder, unique } from '../../../shared/collections.ts';
import type { Facts } from '../../../shared/facts/index.ts';
import type { RdmaPort } from '../../../shared/facts/rdma.ts';
import { byPciAddress } from '../../../shared/pci.ts';
import { sum } from '../../../shared/stats.ts';
import { matchesWildcard } from '../../../shared/text.ts';
import { fabricPortCount, rdmaHardware } from '../model/hardware.ts';
import type { Equipment } from '../model/layout.ts';
import type { Profile } from '../model/profile.ts';
import { boardSizeOf, cliqueOf, gpuAddressesOf, gpuDeviceIdsOf, isNvswitchBoard } from './gpu-board.ts';
import { capacityGbpsOf, isInUse, isVerbsPort, physicalPortsOf, sendersOf } from './links.ts';
import { createPciDistance, SAME_SWITCH, shareOut } from './pci-distance.ts';

// Telling the fabric from storage, management and spare ports, by where and what they are.

/** Of an NVSwitch board. Anything slower is for management. */
const MIN_FABRIC_GBPS = 100;
/** The fastest port that published logs show one rank of NCCL filling. */
const MAX_PROVEN_GBPS = 400;
/** A root complex, its port, a switch's two, and the device. */
const STEPS_BEHIND_SWITCH = 5;

/** Where a node's ports lie among its GPUs. */
export function geographyOf(facts: Facts) {
  const gpus = gpuAddressesOf(facts);
  const between = createPciDistance(facts.pci?.value?.devices ?? []);
  const distance = (port: RdmaPort, gpu: string) => between(port.pciAddress, gpu);
  return {
    gpus,
    distance,
    toNearestGpu: (port: RdmaPort) => Math.min(...gpus.map((gpu) => distance(port, gpu))),
    toNearestPort: (gpu: string, ports: RdmaPort[]) => Math.min(...ports.map((port) => distance(port, gpu))),
  };
}

/** Those under a PCIe switch with a GPU, or under one like it whose GPU has gone. */
function besideGpus(ports: RdmaPort[], facts: Facts): RdmaPort[] {
  const { gpus, toNearestGpu } = geographyOf(facts);
  const near = ports.filter((port) => toNearestGpu(port) <= SAME_SWITCH);
  if (gpus.length === boardSizeOf(gpus.length)) return near;
  const depthOf = (port: RdmaPort) =>
    facts.pci?.value?.devices.find(({ address }) => address === port.pciAddress)?.path.length;
  return ports.filter((port) => near.some((other) => depthOf(other) === depthOf(port)));
}

export const inPciOrder = (a: RdmaPort, b: RdmaPort): number =>
  byPciAddress(a.pciAddress ?? '', b.pciAddress ?? '') || naturalOrder(a.name, b.name);

/** A port that is down shows a rate that means nothing. */
export const linkGbpsOf = (port: RdmaPort): number | null => (port.state === 'DOWN' ? null : capacityGbpsOf(port));

/** Of those that share a trait, the ones that carry the most together. */
function mightiest(ports: RdmaPort[], traitOf: (port: RdmaPort) => unknown): RdmaPort[] {
  const might = (some: RdmaPort[]) => sum(some.filter(isInUse).map((port) => linkGbpsOf(port) ?? MIN_FABRIC_GBPS));
  return groupsOf(ports, traitOf).sort((a, b) => might(b) - might(a) || a.length - b.length)[0] ?? [];
}

export const usualGbpsOf = (ports: RdmaPort[]): number | null =>
  mightiest(ports.filter(linkGbpsOf), linkGbpsOf).map(linkGbpsOf)[0] ?? null;

export interface FabricGuess {
  /** The likeliest, even where it cannot be told. */
  ports: RdmaPort[];
  /** How many there should be, or null if it cannot be told. */
  count: number | null;
  hasDoubtfulPort?: boolean;
}

/** With nothing to go by but the node. Machines are built with so many ports to a GPU, or so many GPUs to a port. */
export function guessFabric(facts: Facts, all = physicalPortsOf(facts)): FabricGuess {
  const { gpus, toNearestGpu, toNearestPort } = geographyOf(facts);
  const isSwitched = isNvswitchBoard(facts);
  const fast = all.filter((port) => !isSwitched || (linkGbpsOf(port) ?? Infinity) >= MIN_FABRIC_GBPS);
  const near = besideGpus(fast, facts);
  const goesByNearness =
    near.length > 0 && (isSwitched || gpus.every((gpu) => toNearestPort(gpu, near) <= SAME_SWITCH));
  const group = mightiest(goesByNearness ? near : fast, ({ linkLayer }) => linkLayer);
  if (!group.some(isInUse)) return { ports: group, count: isSwitched ? null : 0 };

  const rateGbps = usualGbpsOf(group);
  const atRate = group.filter((port) => linkGbpsOf(port) === rateGbps);
  const { board } = largestGroup(atRate, (port) => String(port.board))[0] ?? {};
  // A replacement may be another board, and a bad link slower. What differs in both is another network.
  const alike = group.filter((port) => port.board === board || atRate.includes(port));
  const closest = Math.min(...alike.map(toNearestGpu));
  const asFast = alike.filter((port) => (linkGbpsOf(port) ?? rateGbps) === rateGbps);
  const serveAsWell = (some: RdmaPort[], others: RdmaPort[]) =>
    gpus.every((gpu) => toNearestPort(gpu, some) <= toNearestPort(gpu, others));
  // One or two slow links are faults. As many as the fast ones, and beside them, are a second network.
  const isSecondNetwork = alike.length - asFast.length >= Math.max(2, asFast.length) && serveAsWell(asFast, alike);
  const readings = [
    isSecondNetwork ? asFast : alike,
    asFast,
    alike.filter((port) => port.board === board),
    group.filter((port) => asFast.includes(port) || port.state === 'DOWN'),
    alike.filter((port) => toNearestGpu(port) === closest),
  ];

  const behindSwitch = facts.pci?.value?.devices.some(
    ({ role, path }) => role === 'gpu' && path.length >= STEPS_BEHIND_SWITCH,
  );
  // On such a board, a few ports far from the GPUs are what is left when the fabric's are gone.
  const least = isSwitched && !goesByNearness ? (behindSwitch ? gpus.length : 2) : 1;
  const isRegular = (count: number) =>
    count >= least &&
    [gpus.length, boardSizeOf(gpus.length)].some((size) => count <= 2 || size % count === 0 || count % size === 0);
  for (const ports of readings) {
    const used = ports.filter(isInUse);
    if (isRegular(used.length) && serveAsWell(used, ports)) {
      const polls = ports.some((port) => !used.includes(port) && port.physicalState === 'Polling');
      return { ports: used, count: used.length, ...(polls && used.length < gpus.length && { hasDoubtfulPort: true }) };
    }
    if (isRegular(ports.length) && used.length > ports.length / 2) return { ports, count: ports.length };
  }
  const used = alike.filter(isInUse);
  // Nobody builds 7 or 15.
  if (used.length > 6 && isRegular(used.length + 1)) return { ports: used, count: used.length + 1 };
  // With more than a port for each GPU, the few over are for something else, though it may not be clear which.
  return { ports: used, count: used.length - (used.length % boardSizeOf(gpus.length)) || null };
}

const isHardToFill = (port: RdmaPort) =>
  sendersOf(port.bond) > 1 || !isVerbsPort(port) || (linkGbpsOf(port) ?? 0) > MAX_PROVEN_GBPS;

export function equipmentOf(facts: Facts): Equipment | undefined {
  const [deviceId] = largestGroup(gpuDeviceIdsOf(facts), String);
  if (!deviceId || !facts.rdma?.value) return undefined;
  const { ports, count, hasDoubtfulPort } = guessFabric(facts);
  const clique = cliqueOf(facts);
  return {
    deviceId,
    gpus: Math.max(
      ...[{ pci: facts.pci }, { gpus: facts.gpus }].map(
        (some) => gpuDeviceIdsOf(some).filter((id) => id === deviceId).length,
      ),
    ),
    ports: count,
    rateGbps: count ? usualGbpsOf(ports) : null,
    ...(hasDoubtfulPort && { hasDoubtfulPort }),
    ...(count && ports.filter((port) => linkGbpsOf(port) === usualGbpsOf(ports)).length < count && { isShort: true }),
    ...(count && ports.some(isHardToFill) && { isHardToFill: true }),
    ...(clique && { clique }),
  };
}

export function isNamed(port: RdmaPort, pattern: string): boolean {
  return [port.name, port.name.split(':')[0], port.pciAddress].some((name) => name && matchesWildcard(name, pattern));
}

export const slotOf = (port: RdmaPort): string => `${port.pciAddress ?? port.name}/${port.name.split(':').at(-1)}`;

export interface FabricPort {
  port: RdmaPort;
  rival?: string;
}

/** As many as the profile asks for, where the node has them, in PCI order. */
export function fabricPortsUnder(facts: Facts, profile: Profile, excludedSlots: string[] = []): FabricPort[] {
  const { names, linkLayer } = rdmaHardware.of(profile);
  const count = fabricPortCount(profile);
  const present = names
    ? (facts.rdma?.value?.ports ?? []).filter((port) => names.some((name) => isNamed(port, name)))
    : physicalPortsOf(facts);
  const allowed = present.filter((port) => !excludedSlots.includes(slotOf(port))).sort(inPciOrder);
  if (names || count === 0) return bestOf(allowed, count, facts);

  const ofLayer = allowed.filter((port) => port.linkLayer === linkLayer);
  const ports = ofLayer.length > 0 ? ofLayer : allowed;
  const guess = guessFabric(facts, ports);
  const likely = likelyAmong(ports, count, facts);
  const isGuessRight =
    guess.ports.length === guess.count &&
    (guess.count === count ||
      (guess.count > 0 &&
        guess.count < likely.length &&
        likely.length < count &&
        likely.every((port) => port.state === 'ACTIVE')));
  return isGuessRight ? guess.ports.map((port) => ({ port })) : bestOf(likely, count, facts);
}

/** So that no storage port stands in for a missing one. */
function likelyAmong(ports: RdmaPort[], count: number, facts: Facts): RdmaPort[] {
  const most = (some: RdmaPort[], others: RdmaPort[]) => (some.length > count / 2 ? some : others);
  const near = most(besideGpus(ports, facts), ports);
  const sameLayer = most(
    largestGroup(near, (port) => String(port.linkLayer)),
    near,
  );
  if (sameLayer.length <= count) return sameLayer;
  // A replacement adapter may be another board, but runs at the others' rate.
  const sameBoard = most(
    largestGroup(sameLayer, (port) => String(port.board)),
    sameLayer,
  );
  return sameLayer.filter((port) => sameBoard.includes(port) || (linkGbpsOf(port) ?? -1) === usualGbpsOf(sameBoard));
}

/** Among more than are needed: each GPU's nearest, and of those the fastest, then those that are down, and slower networks last. */
function bestOf(ports: RdmaPort[], count: number, facts: Facts): FabricPort[] {
  if (ports.length <= count) return ports.map((port) => ({ port }));
  const { gpus, distance, toNearestGpu } = geographyOf(facts);
  const fastestGbps = Math.max(...ports.map((port) => linkGbpsOf(port) ?? 0));
  const idleness = (port: RdmaPort) => (port.state !== 'ACTIVE' ? 1 : linkGbpsOf(port) === fastestGbps ? 0 : 2);
  const { board } = largestGroup(ports, (port) => String(port.board))[0] ?? {};
  const ranked = ports.toSorted(
    (a, b) => idleness(a) - idleness(b) || Number(b.board === board) - Number(a.board === board),
  );
  const taken = shareOut(ranked, gpus, Math.ceil(count / gpus.length), distance);
  const chosen = unique([...taken.keys(), ...ranked]).slice(0, count);

  const passedOver = ports.filter((port) => idleness(port) === 0 && !chosen.includes(port));
  return chosen.sort(inPciOrder).map((port) => {
    const gpu = taken.get(port);
    const isAsNear = (other: RdmaPort) =>
      gpu ? distance(other, gpu) <= distance(port, gpu) : toNearestGpu(other) <= toNearestGpu(port);
    const rival = passedOver.find((other) => isAsNear(other) && (other.board === board || port.board !== board));
    return rival ? { port, rival: rival.name } : { port };
  });
}
