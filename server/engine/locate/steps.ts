import { groupBy, groupsOf, range } from '../../../shared/collections.ts';
import { median } from '../../../shared/stats.ts';
import type { Symptom } from '../model/reading.ts';
import type { PairReading } from './level.ts';
import { neighboursIn } from './neighbours.ts';
import { circlePairs, type LeafOf } from './pairing.ts';
import { CONFIRMATIONS, groupKeyOf, isBad, isGood, isWhole } from './symptom.ts';

// Groups of one size that cover every node. A slow one is narrowed down at that same size, since a floor holds at no other.

/** Slow readings that condemn a group. A large fleet opens with thousands of groups, and some of those dip by chance. */
const SLOW_TRIES = { opening: 6, narrowing: 3 };
const MAX_NARROWINGS = 10;
/** In a score, which is a logarithm: groups with a guilty node are at least this far below those that pass. */
const LEAST_GAP = 0.05;

export interface StepEvidence<R> {
  /** In name order. */
  nodes: readonly string[];
  /** With `all`, the one group shrinks as the guilty are taken out. */
  size: number | 'all';
  everyPair: boolean;
  leafOf: LeafOf;
  readings: readonly R[];
}

type Sized<R> = StepEvidence<R> & { size: number };

export interface TriedGroup<R> {
  nodes: string[];
  state: 'good' | 'bad' | 'open';
  /** Those that its state rests on. */
  readings: R[];
}

type Guilty<R> = Map<string, { symptom: Symptom; readings: R[] }>;

export interface StepConclusion<R> {
  /** Disjoint groups to run next. Empty once there is nothing more to learn. */
  next: string[][];
  guilty: Guilty<R>;
  /** The groups that cover the other nodes. None where those are too few. */
  groups: TriedGroup<R>[];
}

/** Rounds of disjoint groups: within the leaves, then across them. Nodes that are left over get a round with some others. */
export function roundsOfGroups({ nodes, size, everyPair, leafOf }: Omit<Sized<unknown>, 'readings'>): string[][][] {
  if (everyPair && size === 2)
    return range(nodes.length - 1 + (nodes.length % 2)).map((round) =>
      circlePairs(nodes, round).map((pair) => [...pair]),
    );
  const leaves = groupsOf(nodes, leafOf);
  const fitting = (own: string[]) => own.length - (own.length % size);
  const within = [
    ...leaves.flatMap((own) => own.slice(0, fitting(own))),
    ...leaves.flatMap((own) => own.slice(fitting(own))),
  ];
  const count = Math.floor(nodes.length / size);
  const byLeaf = leaves.flat();
  const strided = groupsOf(byLeaf.slice(0, count * size).entries(), ([index]) => index % count).flat();
  const across = [...strided.map(([, node]) => node), ...byLeaf.slice(count * size)];
  return [within, across].flatMap((order) => [
    range(count).map((index) => order.slice(index * size, (index + 1) * size)),
    ...(nodes.length % size > 0 ? [[order.slice(-size)]] : []),
  ]);
}

/** Takes out the guilty, and covers the rest anew, until no more are found. */
export function concludeStep<R extends PairReading>(evidence: StepEvidence<R>): StepConclusion<R> {
  const byGroup = groupBy(evidence.readings, ({ nodes }) => groupKeyOf(nodes));
  const tried = (nodes: string[], slowTries: number) => ({
    nodes,
    ...stateOf(byGroup.get(groupKeyOf(nodes)) ?? [], slowTries),
  });
  const guilty: Guilty<R> = new Map();
  for (;;) {
    const nodes = evidence.nodes.filter((node) => !guilty.has(node));
    const rest = { ...evidence, nodes, size: evidence.size === 'all' ? Math.max(2, nodes.length) : evidence.size };
    if (nodes.length < rest.size) return { next: [], guilty, groups: [] };
    const whole = search(rest, tried);
    // With no good group to borrow from, only pairs can point at a node. Fewer nodes are no slower, so the floor holds.
    const isHopeless = whole.next.length === 0 && rest.size > 2 && whole.groups.every(({ state }) => state === 'bad');
    const found = isHopeless ? search({ ...rest, size: 2, everyPair: false }, tried) : whole;
    if (found.guilty.size === 0) return { next: found.next, guilty, groups: whole.groups };
    for (const [node, guilt] of found.guilty) guilty.set(node, guilt);
  }
}

/** A dip only ever lowers a reading, so two good ones clear a group. Wrong data is never forgiven. */
function stateOf<R extends PairReading>(all: readonly R[], slowTries: number): Omit<TriedGroup<R>, 'nodes'> {
  const tainted = all.filter(({ symptom }) => symptom === 'wrong-data');
  if (tainted.length > 0) return { state: 'bad', readings: tainted };
  for (const count of range(all.length)) {
    const some = all.slice(0, count + 1);
    const [good, bad] = [some.filter(isGood), some.filter(isBad)];
    if (good.length >= Math.min(2, some.length)) return { state: 'good', readings: good };
    if (bad.length >= slowTries || bad.filter((reading) => !isWhole(reading)).length >= CONFIRMATIONS.hang)
      return { state: 'bad', readings: bad };
  }
  return { state: 'open', readings: [] };
}

function search<R extends PairReading>(
  evidence: Sized<R>,
  tried: (nodes: string[], slowTries: number) => TriedGroup<R>,
): StepConclusion<R> {
  const opening = new Map<string, TriedGroup<R>>();
  for (const round of roundsOfGroups(evidence)) {
    const own = round.map((nodes) => tried(nodes, SLOW_TRIES.opening));
    // The whole round runs again, since the other groups' traffic may be what slows this one.
    if (own.some(({ state }) => state === 'open')) return { next: round, guilty: new Map(), groups: [] };
    for (const group of own) opening.set(groupKeyOf(group.nodes), group);
  }
  const groups = [...opening.values()];
  const known = [...groups];
  for (let narrowings = 0; ; narrowings++) {
    const { guilty, suspects, cleared } = blameIn(evidence, known);
    const tests = narrowings < MAX_NARROWINGS ? testsOf(evidence, suspects, cleared, known) : [];
    const results = tests.map((nodes) => tried(nodes, SLOW_TRIES.narrowing));
    const next = results.filter(({ state }) => state === 'open').map(({ nodes }) => nodes);
    if (next.length > 0) return { next, guilty: new Map(), groups };
    if (tests.length === 0) return { next, guilty, groups };
    known.push(...results);
  }
}

/** A node is guilty when two bad groups have it, and otherwise only nodes that are good with others. */
function blameIn<R extends PairReading>({ nodes, leafOf }: Sized<R>, known: readonly TriedGroup<R>[]) {
  const [good, bad] = [known.filter(({ state }) => state === 'good'), known.filter(({ state }) => state === 'bad')];
  const cleared = new Set(good.flatMap((group) => group.nodes));
  const guilty: Guilty<R> = new Map();
  if (bad.length === 0) return { guilty, suspects: [], cleared };
  const suspectsIn = (group: TriedGroup<R>) => group.nodes.filter((node) => !cleared.has(node));
  const levelOf = (some: readonly TriedGroup<R>[]) =>
    median(some.flatMap(({ readings }) => readings.map(({ score }) => score)));
  const crossesLeaves = (group: TriedGroup<R>) => new Set(group.nodes.map(leafOf)).size > 1;
  const neighbours = neighboursIn(nodes, leafOf);
  const [usualLevel, spineWorks] = [levelOf(good), good.some(crossesLeaves)];

  const confirmed = new Set<string>();
  const sole = bad.filter((group) => suspectsIn(group).length === 1);
  for (const [node = '', own] of groupBy(sole, (group) => suspectsIn(group)[0])) {
    if (own.length < 2) continue;
    confirmed.add(node);
    const readings = own.flatMap((group) => group.readings);
    const symptom = readings.find((reading) => !isWhole(reading))?.symptom ?? 'slow';
    const hasWorkingNeighbours = neighbours
      .groupsOf(node)
      .every((group) => group.nodes.length < 2 || group.nodes.some((other) => cleared.has(other)));
    const isOwn =
      hasWorkingNeighbours &&
      (spineWorks || !own.every(crossesLeaves)) &&
      (symptom !== 'slow' || levelOf(own) < usualLevel - LEAST_GAP);
    if (isOwn) guilty.set(node, { symptom, readings });
  }
  const suspects = bad
    .filter((group) => !group.nodes.some((node) => guilty.has(node)))
    .map((group) => suspectsIn(group).filter((node) => !confirmed.has(node)));
  return { guilty, cleared, suspects: suspects.filter((some) => some.length > 0) };
}

/** Each half of a bad group's suspects, made up to the size with the nearest nodes that are good. */
function testsOf<R>(
  { nodes, size, leafOf }: Sized<R>,
  suspects: readonly string[][],
  cleared: ReadonlySet<string>,
  known: readonly TriedGroup<R>[],
): string[][] {
  if (suspects.length === 0) return [];
  const positions = new Map(nodes.map((node, position) => [node, position]));
  const keys = new Set(known.map((group) => groupKeyOf(group.nodes)));
  const free = new Set(cleared);
  const taken = new Set<string>();
  const tests: string[][] = [];
  for (const some of suspects.toSorted((a, b) => a.length - b.length)) {
    if (some.some((node) => taken.has(node))) continue;
    for (const node of some) taken.add(node);
    const middle = Math.ceil(some.length / 2);
    for (const half of [some.slice(0, middle), some.slice(middle)]) {
      const [first] = half;
      const lacking = size - half.length;
      if (first === undefined || free.size < lacking) continue;
      const gapTo = (other: string) =>
        Math.abs((positions.get(other) ?? 0) - (positions.get(first) ?? 0)) +
        (leafOf(other) === leafOf(first) ? 0 : nodes.length);
      const nearest = [...free].sort((a, b) => gapTo(a) - gapTo(b));
      const test = range(Math.min(size + 1, nearest.length - lacking + 1))
        .map((skipped) => [...half, ...nearest.slice(skipped, skipped + lacking)])
        .find((group) => !keys.has(groupKeyOf(group)));
      if (!test) continue;
      for (const node of test) free.delete(node);
      tests.push(test);
    }
  }
  return tests;
}
