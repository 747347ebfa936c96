import { groupBy } from '../../../shared/collections.ts';
import type { Level, PairReading } from './level.ts';
import { type Group, groupLevelOf, joined, MIN_PORTS_FOR_FABRIC, neighboursIn, touching } from './neighbours.ts';
import { type Noise, sigmaIn } from './noise.ts';
import type { LeafOf, Pair } from './pairing.ts';
import { type Dispute, disputesIn } from './paths.ts';
import { concludePort, type PortConclusion } from './ports.ts';
import { type Survey, survey } from './survey.ts';
import { CONFIRMATIONS, isGood, partnerIn } from './symptom.ts';
import { concludeUplinks, type Uplinks } from './uplinks.ts';

// Which explanation fits a rail's readings, from the widest to the narrowest: a leaf, its uplinks, a path, a port, chance.

export interface Rounds {
  /** With `all`, every pair is measured, and so is answerable by itself. */
  opening: number | 'all';
  /** Opening rounds and retests together. */
  most: number;
}

/** What earlier runs refused, and this one must measure well before it passes. */
export interface Owed {
  /** How many readings each owes. */
  ports: ReadonlyMap<string, number>;
  uplinks: ReadonlySet<string>;
  pairs: readonly Pair[];
}

export interface RailEvidence<R extends PairReading = PairReading> {
  /** The nodes whose port on this rail can still be tested, in name order. */
  nodes: readonly string[];
  leafOf: LeafOf;
  readings: readonly R[];
  rounds: Rounds;
  owed?: Owed;
  /** Ports whose error or retransmit counters are rising, and that are therefore measured more. */
  restless?: ReadonlySet<string>;
}

/** Ports that are all under the floor or at it, and probably share the cause. */
export interface Cluster<R> extends Group {
  level: Level;
  readings: R[];
}

export interface RailConclusions<R extends PairReading = PairReading> {
  survey: Survey<R>;
  ports: Map<string, PortConclusion<R>>;
  uplinks: Uplinks<R>;
  disputes: Dispute<R>[];
  clusters: Cluster<R>[];
}

const NOTHING_OWED: Owed = { ports: new Map(), uplinks: new Set(), pairs: [] };

/** Rails that were measured together share their noise, so each is judged with what all of them show of it. */
export function concludeRails<R extends PairReading>(rails: readonly RailEvidence<R>[]): RailConclusions<R>[] {
  const placed = rails.map((evidence) => {
    const neighbours = neighboursIn(evidence.nodes, evidence.leafOf);
    const sides = groupBy(evidence.readings, ({ nodes: [a = '', b = ''] }) => neighbours.areNear(a, b));
    return { evidence, neighbours, near: sides.get(true) ?? [], far: sides.get(false) ?? [] };
  });
  const sigma = sigmaIn(placed.map(({ near, far }) => (near.length > 0 ? near : far)));
  const surveyed = placed.map(({ evidence, neighbours, near, far }) => {
    const seen = survey(evidence.readings, neighbours, { near, far }, sigma);
    const isUsual = (reading: R) =>
      !seen.isFar(reading) && !seen.repeats.has(reading) && !reading.nodes.some((node) => seen.suspects.has(node));
    return { evidence, seen, isUsual, depths: near.filter(isUsual).map(seen.depthOf) };
  });
  const noise = { sigma, depths: Float64Array.from(surveyed.flatMap(({ depths }) => depths)).sort() };
  return surveyed.map(({ evidence, seen, isUsual }) => concludeRail(evidence, seen, noise, isUsual));
}

function concludeRail<R extends PairReading>(
  { nodes, readings, rounds, owed = NOTHING_OWED, restless }: RailEvidence<R>,
  seen: Survey<R>,
  noise: Noise,
  isUsual: (reading: R) => boolean,
): RailConclusions<R> {
  const uplinks = concludeUplinks(readings, seen, noise, owed.uplinks);
  const { held, crowded } = uplinks;
  function isFair(reading: R): boolean {
    const [a = '', b = ''] = reading.nodes;
    if (!seen.isFar(reading)) return held.has(a) === held.has(b) || isGood(reading);
    return !held.has(a) && !held.has(b) && (reading.soloOnUplink || !(crowded.has(a) || crowded.has(b)));
  }

  // Each dip is answered by half as many readings again, so that a port which is slow only at times dips once more.
  const opening = rounds.opening === 'all' ? 1 : rounds.opening;
  const readingsNeeded = (node: string, dips: number) =>
    Math.max(
      owed.ports.get(node) ?? 0,
      opening + (dips + Number(restless?.has(node) ?? false)) * Math.max(2, Math.ceil(opening / 2)),
    );
  const guilty = new Set<string>();
  const context = { guilty, survey: seen, noise, uplinks, isFair, isUsual, readingsNeeded, owed: owed.ports };
  const everyNode = new Set([...nodes, ...readings.flatMap((reading) => reading.nodes)]);
  const ports = new Map([...everyNode].map((node) => [node, concludePort(node, context)]));
  // A port can be guilty on a few dips of a rare depth, which are then no longer held against its partners.
  for (const [node, { state }] of ports) if (state === 'guilty') guilty.add(node);
  const isGuilty = (node: string) => guilty.has(node);
  for (const [node, { charges }] of ports)
    if (!isGuilty(node) && charges.some(({ nodes: pair }) => pair.some(isGuilty)))
      ports.set(node, concludePort(node, context));

  const testable = new Set(nodes);
  const disputes = disputesIn(seen, noise, isFair, owed.pairs).filter((dispute) =>
    dispute.nodes.every((node) => testable.has(node) && !isGuilty(node)),
  );
  function unsettle(node: string, symptom: PairReading['symptom'], wantsMore: boolean): void {
    const port = ports.get(node);
    if (port && port.state !== 'guilty')
      ports.set(node, { ...port, state: 'unsettled', symptom, wants: wantsMore ? {} : port.wants });
  }
  // A dip in the last round cannot be repeated, and is taken for chance unless every pair must answer for itself.
  for (const { nodes: pair, readings: own, state } of disputes) {
    if (state === 'open' && (rounds.opening === 'all' || own.length >= CONFIRMATIONS.slow - 1))
      for (const node of pair) unsettle(node, own.at(-1)?.symptom ?? null, false);
  }
  for (const reading of readings.filter(({ symptom }) => symptom === 'wrong-data'))
    for (const node of reading.nodes) if (!isGuilty(partnerIn(reading, node))) unsettle(node, 'wrong-data', true);

  // A port that dips with others too is a likelier cause than the path.
  const isSteady = (node: string, own: readonly R[]) =>
    ports.get(node)?.state === 'good' &&
    !ports.get(node)?.unsteady &&
    (ports.get(node)?.fair.filter((reading) => !own.includes(reading)).length ?? 0) > 0;
  for (const dispute of disputes.filter(({ state }) => state === 'faulty')) {
    if (dispute.nodes.every((node) => isSteady(node, dispute.readings))) continue;
    dispute.state = 'open';
    for (const node of dispute.nodes) unsettle(node, dispute.readings.at(-1)?.symptom ?? null, true);
  }
  return { survey: seen, ports, uplinks, disputes, clusters: clustersIn(nodes, seen, isGuilty) };
}

function clustersIn<R extends PairReading>(
  nodes: readonly string[],
  seen: Survey<R>,
  isGuilty: (node: string) => boolean,
): Cluster<R>[] {
  const low = seen.groups.filter((group) => seen.levels.get(group)?.clear === false);
  const groups = low.length === seen.groups.length ? [{ leaf: null, nodes: [...nodes] }] : joined(low);
  return groups.flatMap(({ leaf, nodes: own }) => {
    const readings = touching({ leaf, nodes: own }, seen.readingsOf);
    const near = readings.filter((reading) => !seen.isFar(reading));
    const level = groupLevelOf(near, readings.filter(seen.isFar), seen.sigma);
    return level && own.filter((node) => !isGuilty(node)).length >= MIN_PORTS_FOR_FABRIC
      ? { leaf, nodes: own, level, readings }
      : [];
  });
}
