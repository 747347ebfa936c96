import type { PciDevice } from '../../../shared/facts/pci.ts';

/** Devices under one root port are at most this far apart: the number of bridges between them. */
export const SAME_SWITCH = 99;
const SAME_ROOT_COMPLEX = 100;
const SAME_NUMA_NODE = 101;
const FAR = 102;

export type PciDistance = (a: string | null, b: string | null) => number;

export function sharedSteps(a: PciDevice, b: PciDevice): number {
  const firstDifference = a.path.findIndex((step, index) => step !== b.path[index]);
  return firstDifference < 0 ? a.path.length : firstDifference;
}

export const bridgesBetween = (a: PciDevice, b: PciDevice): string[] =>
  [a, b].flatMap(({ path }) => path.slice(sharedSteps(a, b), -1));

export function createPciDistance(devices: readonly PciDevice[]): PciDistance {
  const byAddress = new Map<string | null, PciDevice>(devices.map((device) => [device.address, device]));
  return (addressA, addressB) => {
    const a = byAddress.get(addressA);
    const b = byAddress.get(addressB);
    if (!a || !b) return FAR;
    const shared = sharedSteps(a, b);
    if (shared >= 2) return a.path.length + b.path.length - 2 * shared;
    if (shared === 1) return SAME_ROOT_COMPLEX;
    return a.numaNode !== null && a.numaNode === b.numaNode ? SAME_NUMA_NODE : FAR;
  };
}

/** Gives each item its nearest taker that has room, the nearest first. Ties go by the order of the lists. */
export function shareOut<Item, Taker>(
  items: Item[],
  takers: Taker[],
  room: number,
  distance: (item: Item, taker: Taker) => number,
): Map<Item, Taker> {
  const options = items
    .flatMap((item) => takers.map((taker) => ({ item, taker, distance: distance(item, taker) })))
    .sort((a, b) => a.distance - b.distance);
  const given = new Map<Item, Taker>();
  const loads = new Map<Taker, number>();
  for (const { item, taker } of options) {
    if (given.has(item) || (loads.get(taker) ?? 0) >= room) continue;
    given.set(item, taker);
    loads.set(taker, (loads.get(taker) ?? 0) + 1);
  }
  return given;
}
