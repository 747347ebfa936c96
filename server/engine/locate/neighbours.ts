import { append, groupBy, range } from '../../../shared/collections.ts';
import { type Level, levelOf, type PairReading } from './level.ts';
import type { LeafOf } from './pairing.ts';
import type { Trial } from './symptom.ts';

// Which ports share their conditions: those of a leaf or, where that is unknown, any three in a row by name.

/** Fewer ports than this, all bad, may be as many faults of their own. */
export const MIN_PORTS_FOR_FABRIC = 3;

export interface Group {
  leaf: string | null;
  nodes: string[];
}

export interface Neighbours {
  groups: Group[];
  groupsOf(node: string): readonly Group[];
  positionOf(node: string): number;
  /** Whether the two are taken to reach each other without the spine. */
  areNear(a: string, b: string): boolean;
  /** Whether they are taken to need it. Where leaves are unknown, a pair may be neither. */
  areApart(a: string, b: string): boolean;
}

export function neighboursIn(nodes: readonly string[], leafOf: LeafOf): Neighbours {
  const places = new Map(
    nodes.map((node, position) => [node, { position, leaf: leafOf(node), groups: [] as Group[] }]),
  );
  const isUnmapped = (node: string) => places.get(node)?.leaf === null;
  const leaves = [...groupBy(nodes, leafOf)].flatMap(([leaf, own]) => (leaf === null ? [] : { leaf, nodes: own }));
  const rows = range(Math.max(1, nodes.length - MIN_PORTS_FOR_FABRIC + 1))
    .map((first) => ({ leaf: null, nodes: nodes.slice(first, first + MIN_PORTS_FOR_FABRIC) }))
    .filter((row) => row.nodes.some(isUnmapped));
  const groups: Group[] = [...leaves, ...rows];
  for (const group of groups)
    for (const node of group.nodes) if (group.leaf !== null || isUnmapped(node)) places.get(node)?.groups.push(group);

  const placeOf = (node: string) => places.get(node) ?? { position: Number.NaN, leaf: leafOf(node), groups: [] };
  function distanceOf(a: string, b: string): number {
    const [one, other] = [placeOf(a), placeOf(b)];
    if (one.leaf === null || other.leaf === null) return Math.abs(one.position - other.position);
    return one.leaf === other.leaf ? 0 : Infinity;
  }
  return {
    groups,
    groupsOf: (node) => placeOf(node).groups,
    positionOf: (node) => placeOf(node).position,
    areNear: (a, b) => distanceOf(a, b) < MIN_PORTS_FOR_FABRIC,
    areApart: (a, b) => distanceOf(a, b) >= Math.max(MIN_PORTS_FOR_FABRIC, Math.floor(nodes.length / 3)),
  };
}

/** With the rows that bridge two of them: a gap too short to be a leaf of its own lies behind the same switch. */
export function withoutGaps(some: readonly Group[], { groups, positionOf }: Neighbours): Group[] {
  const given = new Set(some);
  const taken = new Set(some.flatMap(({ leaf, nodes }) => (leaf === null ? nodes.map(positionOf) : [])));
  const stepsFrom = (position: number, way: number) =>
    range(MIN_PORTS_FOR_FABRIC).findIndex((steps) => taken.has(position + way * steps));
  function isInGap(node: string): boolean {
    const [before, after] = [stepsFrom(positionOf(node), -1), stepsFrom(positionOf(node), 1)];
    return before > 0 && after > 0 && before + after <= MIN_PORTS_FOR_FABRIC;
  }
  return groups.filter((group) => given.has(group) || (taken.size > 0 && !group.leaf && group.nodes.some(isInGap)));
}

/** Leaves as they are, and rows that overlap as one stretch. Each comes with the groups that make it up. */
export function joined(groups: readonly Group[]): (Group & { parts: Group[] })[] {
  const stretches: (Group & { parts: Group[] })[] = [];
  for (const group of groups) {
    const last = stretches.at(-1);
    const overlap = last?.leaf === null && group.leaf === null ? last.nodes.lastIndexOf(group.nodes[0] ?? '') : -1;
    if (last && overlap >= 0) {
      last.nodes.splice(overlap, Infinity, ...group.nodes);
      last.parts.push(group);
    } else stretches.push({ leaf: group.leaf, nodes: [...group.nodes], parts: [group] });
  }
  return stretches;
}

export function byNode<R extends Trial>(readings: readonly R[]): (node: string) => R[] {
  const index = new Map<string, R[]>();
  for (const reading of readings) for (const node of reading.nodes) append(index, node, reading);
  return (node) => index.get(node) ?? [];
}

/** Each group's readings: those that any of its ports took part in. */
export function byGroup<R extends Trial>(readings: readonly R[], { groups }: Neighbours): (group: Group) => R[] {
  const readingsOf = byNode(readings);
  const index = new Map(groups.map((group) => [group, touching(group, readingsOf)]));
  return (group) => index.get(group) ?? [];
}

export function touching<R extends Trial>({ nodes }: Group, readingsOf: (node: string) => R[]): R[] {
  const members = new Set(nodes);
  const found: R[] = [];
  for (const node of nodes)
    for (const reading of readingsOf(node))
      if (reading.nodes[0] === node || !members.has(reading.nodes[0] ?? '')) found.push(reading);
  return found;
}

/** A group is as fast as its best ports are, with each other or across the spine. */
export function groupLevelOf(near: readonly PairReading[], far: readonly PairReading[], sigma: number): Level | null {
  const [inside, across] = [levelOf(near, sigma), levelOf(far, sigma)];
  return !inside || (across && !inside.clear && across.low > inside.low) ? across : inside;
}
