import { groupsOf, isPresent, range } from '../../../shared/collections.ts';

export type Pair = readonly [string, string];

/** A node's leaf switch on one rail, or null where the topology is unknown. */
export type LeafOf = (node: string) => string | null;

/** Disjoint pairs of neighbours within each leaf. An odd one out is measured in another round. */
export function pairsInsideLeaves(nodes: readonly string[], leafOf: LeafOf): Pair[] {
  return groupsOf(nodes, leafOf).flatMap((members) =>
    range(members.length >> 1).flatMap((i) => pairOf(members[2 * i], members[2 * i + 1])),
  );
}

/** Disjoint pairs across leaves. Each leaf meets many others, so that one slow uplink stands out from its partners. */
export function pairsAcrossLeaves(nodes: readonly string[], leafOf: LeafOf): Pair[] {
  const leaves = groupsOf(nodes, leafOf);
  const pairs = range(Math.max(0, ...leaves.map((members) => members.length))).flatMap((position) =>
    circlePairs(leaves.map((members) => members[position]).filter(isPresent), position),
  );
  const paired = new Set(pairs.flat());
  const rest = leaves.flat().filter((node) => !paired.has(node));
  // The first half with the second: far apart in name, and so most likely in cabling.
  const half = Math.ceil(rest.length / 2);
  return [...pairs, ...range(half).flatMap((i) => pairOf(rest[i], rest[i + half]))];
}

/** One round of a round-robin tournament. */
export function circlePairs(items: readonly string[], round: number): Pair[] {
  const seats = items.length + (items.length % 2) - 1;
  const at = (seat: number) => items[(seat + round) % seats];
  return range((seats + 1) / 2).flatMap((i) => pairOf(at(i), i === 0 ? items[seats] : at(seats - i)));
}

const pairOf = (a?: string, b?: string): Pair[] => (a === undefined || b === undefined ? [] : [[a, b]]);
