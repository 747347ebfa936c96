import { groupBy } from '../../../shared/collections.ts';
import { required } from '../../../shared/errors.ts';
import type { PairReading } from './level.ts';
import { byNode, type Group } from './neighbours.ts';
import type { Pair } from './pairing.ts';
import type { PortConclusion } from './ports.ts';
import { concludeRails, type RailConclusions, type RailEvidence } from './rail.ts';
import { CONFIRMATIONS, partnerIn } from './symptom.ts';

/** Where leaves are unknown, two pairs are taken to use other uplinks if their ends are this far apart in name. */
const SOLO_SPACING = 4;

export interface RailCase<R extends PairReading = PairReading> {
  rail: number;
  evidence: RailEvidence<R>;
  conclusions: RailConclusions<R>;
}

/** Most opening rounds need no conclusions, so those are drawn when first asked for. */
export function casesOf<R extends PairReading>(
  rails: readonly { rail: number; evidence: RailEvidence<R> }[],
): RailCase<R>[] {
  let all: RailConclusions<R>[] | undefined;
  return rails.map((each, index) => ({
    ...each,
    get conclusions() {
      all ??= concludeRails(rails.map(({ evidence }) => evidence));
      return required(all[index], 'the conclusions');
    },
  }));
}

export interface PairTest {
  rail: number;
  pair: Pair;
  alone: boolean;
  soloOnUplink: boolean;
}

/** One round that retests only what is in doubt, the gravest doubts first. Empty when nothing more can be learnt. */
export function planRetests(cases: readonly RailCase[]): PairTest[] {
  const tests: PairTest[] = [];
  const nodeUse = new Map<string, 'shared' | 'alone'>();
  const planners = cases.map((railCase) => plannerOf(railCase, nodeUse, tests));
  for (const { ports } of planners) ports((port) => port.wants?.alone === true);
  for (const { uplinks, paths, ports } of planners) {
    ports((port) => port.state !== 'good' && port.charges.length > 1);
    paths(2);
    ports((port, isHeld) => port.state !== 'good' && !isHeld);
    uplinks();
    paths(0);
    ports((port) => port.state !== 'good');
    ports((port) => port.charges.length > 0);
    ports(() => true);
  }
  return tests;
}

type Port = PortConclusion<PairReading>;

function plannerOf({ rail, evidence, conclusions }: RailCase, nodeUse: Map<string, string>, tests: PairTest[]) {
  const { nodes, leafOf } = evidence;
  const { survey, ports, uplinks, disputes } = conclusions;
  const busy = new Set<string>();
  /** By leaf, or by position where that is unknown. */
  const uplinkUse = new Map<string | number, 'shared' | 'solo'>();

  const isFree = (node: string, alone = false) =>
    !busy.has(node) && (alone ? !nodeUse.has(node) : nodeUse.get(node) !== 'alone');
  const uplinkOf = (node: string) => leafOf(node) ?? survey.positionOf(node);
  const canCross = (node: string, solo: boolean) =>
    solo ? !uplinkUse.has(uplinkOf(node)) : uplinkUse.get(uplinkOf(node)) !== 'solo';
  const isTroubled = (node: string) => uplinks.crowded.has(node) || uplinks.held.has(node);
  /** Where leaves are unknown, even neighbours may meet across the spine, which matters once it is crowded. */
  const mayCross = (a: string, b: string) =>
    !survey.areNear(a, b) || [a, b].some((node) => leafOf(node) === null && uplinks.crowded.has(node));
  const isSound = (node: string) =>
    !survey.suspects.has(node) && ports.get(node)?.state !== 'guilty' && survey.isWellPlaced(node);

  function add(pair: Pair, alone: boolean, solo: boolean): void {
    const crosses = mayCross(...pair);
    tests.push({ rail, pair, alone, soloOnUplink: solo && crosses });
    for (const node of pair) {
      busy.add(node);
      nodeUse.set(node, alone ? 'alone' : 'shared');
      const uplink = uplinkOf(node);
      if (!crosses) continue;
      if (typeof uplink === 'string') uplinkUse.set(uplink, solo ? 'solo' : 'shared');
      else
        for (let step = 1 - SOLO_SPACING; step < SOLO_SPACING; step++)
          uplinkUse.set(uplink + step, solo ? 'solo' : (uplinkUse.get(uplink + step) ?? 'shared'));
    }
  }

  const soloOf = byNode(evidence.readings.filter(({ soloOnUplink }) => soloOnUplink));
  const soloReadingsOf = (node: string) => soloOf(node).length;
  const canGoSolo = (node: string) => isFree(node) && canCross(node, true) && isSound(node);
  const envoyOf = (group: Group) => cheapest(group.nodes, (node) => (canGoSolo(node) ? soloReadingsOf(node) : null));

  /** One pair through each doubted uplink, with nothing else on it or on the far one. */
  function planUplinks(): void {
    const wanting = new Set(uplinks.wanting.flatMap((group) => group.nodes));
    const leastTried = uplinks.wanting
      .map((group) => ({ group, tries: group.nodes.reduce((total, node) => total + soloReadingsOf(node), 0) }))
      .sort((a, b) => a.tries - b.tries);
    for (const { group, tries } of leastTried) {
      const near = envoyOf(group);
      if (near === null) continue;
      // Where every uplink is busy, two doubts share their first test. A slow one wants a far end that is known to work.
      const canShare = tries < 2 && (!uplinks.held.has(near) || uplinks.proven.size === 0);
      const far = cheapest(nodes, (other, position) => {
        if (!canGoSolo(other) || !survey.areApart(near, other)) return null;
        const rank = uplinks.held.has(other) ? 2 : canShare && wanting.has(other) ? 0 : 1;
        const isSameHalf = position < nodes.length / 2 === survey.positionOf(near) < nodes.length / 2;
        return 8 * rank + (group.leaf === null && isSameHalf ? 8 : 0) + Math.min(7, soloReadingsOf(other));
      });
      if (far !== null) add([near, far], false, true);
    }
  }

  function planPaths(leastReadings: number): void {
    const open = disputes.filter(({ state, readings }) => state !== 'faulty' && readings.length >= leastReadings);
    for (const {
      nodes: [a = '', b = ''],
    } of open.sort((x, y) => y.readings.length - x.readings.length)) {
      const solo = isTroubled(a) || isTroubled(b);
      if ([a, b].every((node) => isFree(node) && (!mayCross(a, b) || canCross(node, solo)))) add([a, b], false, solo);
    }
  }

  /** Best is a working port that is near, new to this one, and wants a reading itself. */
  function planPort(node: string, { wants, readings, state, charges }: Port): void {
    const { alone = false, far = false } = wants ?? {};
    const met = groupBy(readings, (reading) => partnerIn(reading, node));
    const isSolo = (other: string) => isTroubled(node) || isTroubled(other);
    const isDoubtful = state !== 'good' || charges.length > 0;

    function costOf(other: string): number | null {
      const port = ports.get(other);
      if (other === node || !port || port.state === 'guilty' || !isFree(other, alone)) return null;
      const crosses = !survey.areNear(node, other);
      if (mayCross(node, other) && !(canCross(node, isSolo(other)) && canCross(other, isSolo(other)))) return null;
      const isComparable =
        !survey.suspects.has(other) &&
        (survey.isWellPlaced(other) || !survey.isWellPlaced(node)) &&
        (crosses
          ? !uplinks.held.has(node) && !uplinks.held.has(other)
          : uplinks.held.has(node) === uplinks.held.has(other));
      // While nothing is known to work, any partner may be the first that does.
      if (!isComparable && readings.length >= CONFIRMATIONS.slow) return null;
      const doubt = port.state === 'good' ? (port.charges.length > 0 ? 1 : 0) : 6;
      const isWanted = port.wants && !isDoubtful;
      return (
        (isComparable ? 0 : 100) +
        (crosses === far ? 0 : 12) +
        (far && !isSound(other) ? 50 : 0) +
        2 * Math.min(20, met.get(other)?.length ?? 0) +
        doubt -
        (isWanted ? 7 : 0)
      );
    }
    if (leafOf(node) === null && uplinks.crowded.has(node) && !canCross(node, true)) return;
    const nearby = survey.groupsOf(node).flatMap((group) => group.nodes);
    const near = far ? null : cheapest(nearby, costOf);
    // A second partner is needed before a port can be blamed, and its leaf may have none.
    const isEnough = near !== null && (costOf(near) ?? 0) < 100 && !(isDoubtful && hasOnePartner(node, near, charges));
    const position = survey.positionOf(node);
    const partner = isEnough
      ? near
      : (cheapest(nodes, (other, index) => {
          const cost = other === near ? null : costOf(other);
          return cost === null ? null : cost + Math.abs(index - position) / nodes.length;
        }) ?? near);
    if (partner !== null) add([node, partner], alone, isSolo(partner));
  }

  return {
    uplinks: planUplinks,
    paths: planPaths,
    ports(isDue: (port: Port, isHeld: boolean) => boolean): void {
      for (const node of nodes) {
        const port = ports.get(node);
        if (port?.wants && isDue(port, uplinks.held.has(node)) && isFree(node, port.wants.alone)) planPort(node, port);
      }
    },
  };
}

const hasOnePartner = (node: string, partner: string, charges: Port['charges']) =>
  charges.length > 2 && charges.every((reading) => partnerIn(reading, node) === partner);

/** The item of least cost, leaving out those that have none. */
function cheapest<T>(items: readonly T[], costOf: (item: T, index: number) => number | null): T | null {
  let best: T | null = null;
  let bestCost = Number.POSITIVE_INFINITY;
  for (const [index, item] of items.entries()) {
    const cost = costOf(item, index);
    if (cost !== null && cost < bestCost) [best, bestCost] = [item, cost];
  }
  return best;
}
