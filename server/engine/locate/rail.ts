import { append, unique } from '../../../shared/collections.ts';
import type { Symptom } from '../model/reading.ts';
import { type Cluster, clustersIn } from './clusters.ts';
import { dipRateIn, lowReadingsNeeded } from './dips.ts';
import type { LeafOf } from './pairing.ts';
import { type Dispute, disputesIn, neighboursOf } from './paths.ts';
import { CONFIRMATIONS, confirmedSymptom, isBad, isGood, partnerIn } from './symptom.ts';
import { concludeUplinks, leavesCrossedBy, type PairReading, type Uplinks } from './uplinks.ts';

/** Retests that say something about a port, after which more will not settle it. */
const MAX_RETESTS = 7;

export interface RailEvidence<R extends PairReading = PairReading> {
  /** The nodes whose port on this rail can still be tested, in name order. */
  nodes: readonly string[];
  leafOf: LeafOf;
  readings: readonly R[];
  /** With `all`, every pair is measured, and so is answerable by itself. */
  openingRounds: number | 'all';
}

export interface PortConclusion<R> {
  /** `doubt` wants another test; `unsettled` has had all that could help. */
  state: 'good' | 'guilty' | 'doubt' | 'unsettled';
  symptom: Symptom | null;
  readings: R[];
  /** Bad readings with a partner that is known to work, on a path that is not in doubt. */
  charges: R[];
  /** Where only certain partners can settle the doubt. */
  partners?: string[];
}

export interface RailConclusions<R extends PairReading = PairReading> {
  ports: Map<string, PortConclusion<R>>;
  /** Ports that have had a good reading and are not guilty. */
  trusted: Set<string>;
  uplinks: Uplinks<R>;
  disputes: Dispute<R>[];
  clusters: Cluster[];
}

/** A good reading clears both of its ports, while a bad one has three suspects: either port, and the path. */
export function concludeRail<R extends PairReading>(evidence: RailEvidence<R>): RailConclusions<R> {
  const { nodes, leafOf, readings, openingRounds } = evidence;
  const everyPair = openingRounds === 'all';
  const maxReadings = MAX_RETESTS + (everyPair ? 2 * nodes.length : Math.max(2, openingRounds));
  const byNode = new Map<string, R[]>(nodes.map((node) => [node, []]));
  for (const reading of readings) for (const node of reading.nodes) append(byNode, node, reading);
  const readingsOf = (node: string) => byNode.get(node) ?? [];

  const trusted = new Set(readings.filter(isGood).flatMap((reading) => reading.nodes));
  const uplinks = concludeUplinks(readings, leafOf, trusted);
  const doubted = new Set(uplinks.doubts.filter(({ state }) => state !== 'congested').map(({ leaf }) => leaf));
  const testable = new Set(nodes);
  const onSuspectUplink = new Set(uplinks.doubts.flatMap((doubt) => doubt.readings));
  const betweenWorking = readings.filter((reading) =>
    reading.nodes.every((node) => trusted.has(node) && testable.has(node)),
  );
  const dipRate = dipRateIn(betweenWorking.filter((reading) => leavesCrossedBy(reading, leafOf).length === 0));
  const disputes = disputesIn(
    betweenWorking.filter((reading) =>
      everyPair ? !onSuspectUplink.has(reading) : reading.nodes.some((node) => leafOf(node) === null),
    ),
    lowReadingsNeeded(1, dipRate, everyPair ? nodes.length : 1),
  );
  const clusters = clustersIn(
    nodes.filter((node) => readingsOf(node).length > 0),
    leafOf,
    (node) => trusted.has(node),
  );
  const clustered = new Set(clusters.flatMap((cluster) => cluster.nodes));
  const onDoubtfulPath = new Set([...uplinks.doubts, ...disputes].flatMap((doubt) => doubt.readings));

  // Wrong data is never put down to a path: the links check their own packets.
  const pathExplains = (reading: R) =>
    reading.symptom !== 'wrong-data' &&
    (onDoubtfulPath.has(reading) || leavesCrossedBy(reading, leafOf).some((leaf) => doubted.has(leaf)));
  const chargesOf = (node: string) =>
    readingsOf(node).filter(
      (reading) => isBad(reading) && trusted.has(partnerIn(reading, node)) && !pathExplains(reading),
    );

  /** With its leaf unknown, a port that has never worked may only have met partners beyond a slow uplink. */
  const unmetNeighboursOf = (node: string) =>
    leafOf(node) !== null || trusted.has(node)
      ? []
      : neighboursOf(node, nodes, trusted).filter(
          (other) => !readingsOf(node).some((reading) => reading.nodes.includes(other)),
        );

  function guiltOf(node: string): Symptom | null {
    const charges = chargesOf(node);
    const symptom = confirmedSymptom(charges);
    if (!symptom || unique(charges.map((reading) => partnerIn(reading, node))).length < 2) return null;
    if (symptom !== 'wrong-data' && (clustered.has(node) || unmetNeighboursOf(node).length > 0)) return null;
    if (symptom !== 'slow') return symptom;
    if (charges.length < lowReadingsNeeded(charges.length + readingsOf(node).filter(isGood).length, dipRate))
      return null;
    // Rails share PCIe switches, and a port that was only ever slow through an unproven uplink may be innocent.
    const onKnownPath = (reading: R) => leavesCrossedBy(reading, leafOf).every((leaf) => uplinks.proven.has(leaf));
    return charges.some((reading) => reading.alone) && charges.some(onKnownPath) ? symptom : null;
  }

  // The most charged first, since a guilty port's readings stop counting against its partners.
  const guilty = new Map<string, { symptom: Symptom; charges: R[] }>();
  const accused = [...byNode.keys()]
    .map((node) => ({ node, count: chargesOf(node).length }))
    .filter(({ count }) => count > 1);
  for (const { node } of accused.sort((a, b) => b.count - a.count)) {
    const symptom = guiltOf(node);
    if (!symptom) continue;
    guilty.set(node, { symptom, charges: chargesOf(node) });
    trusted.delete(node);
  }

  /** A slow uplink can hide a good port, until it has been tried often enough within its own leaf. */
  const triedItsOwn = (node: string, own: R[]) =>
    leafOf(node) === null
      ? unmetNeighboursOf(node).length === 0 || own.length > CONFIRMATIONS.slow
      : own.filter((reading) => leavesCrossedBy(reading, leafOf).length === 0).length >= CONFIRMATIONS.slow - 1;

  function conclude(node: string, own: R[]): PortConclusion<R> {
    const guilt = guilty.get(node);
    if (guilt) return { state: 'guilty', readings: own, ...guilt };
    const charges = chargesOf(node);
    const open = own.filter((reading) => !guilty.has(partnerIn(reading, node)));
    const wrongData = open.some((reading) => reading.symptom === 'wrong-data');
    const goods = own.filter(isGood).length;
    const disputed = disputes.filter(
      (dispute) => dispute.nodes.includes(node) && !dispute.nodes.some((each) => guilty.has(each)),
    );
    const tooOften = charges.length >= lowReadingsNeeded(goods + charges.length, dipRate);
    const good = goods > charges.length && !tooOften && !wrongData && disputed.length === 0;
    const symptom = wrongData ? 'wrong-data' : (open.findLast(isBad)?.symptom ?? null);
    const spent =
      disputed.some(({ confirmed }) => confirmed) ||
      open.length >= maxReadings ||
      ((trusted.size === 0 || (clustered.has(node) && triedItsOwn(node, own))) &&
        open.length >= CONFIRMATIONS[symptom ?? 'slow']);
    if (good || spent) return { state: good ? 'good' : 'unsettled', symptom, readings: own, charges };
    const rivals = disputed.flatMap((dispute) => dispute.nodes.filter((other) => other !== node));
    const partners = rivals.length > 0 ? rivals : unmetNeighboursOf(node);
    return { state: 'doubt', symptom, readings: own, charges, ...(partners.length > 0 && { partners }) };
  }

  return {
    ports: new Map([...byNode].map(([node, own]) => [node, conclude(node, own)])),
    trusted,
    uplinks,
    disputes,
    clusters,
  };
}
