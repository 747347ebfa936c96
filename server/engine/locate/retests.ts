import { groupBy } from '../../../shared/collections.ts';
import type { Pair } from './pairing.ts';
import type { PortConclusion, RailConclusions, RailEvidence } from './rail.ts';
import { CONFIRMATIONS, partnerIn } from './symptom.ts';
import type { PairReading } from './uplinks.ts';

export interface RailCase {
  rail: number;
  evidence: RailEvidence;
  conclusions: RailConclusions;
}

export interface PairTest {
  rail: number;
  pair: Pair;
  alone: boolean;
  soloOnUplink: boolean;
}

/** One round that retests only what is in doubt. Empty when nothing more can be learnt. */
export function planRetests(cases: readonly RailCase[]): PairTest[] {
  const round = createRound();
  for (const railCase of cases) planUplinkTests(railCase, round);
  // Deciding tests need their nodes to themselves, so they choose first.
  for (const alone of [true, false]) {
    for (const railCase of cases) {
      for (const [position, node] of railCase.evidence.nodes.entries()) {
        const port = railCase.conclusions.ports.get(node);
        if (port?.state !== 'doubt' || isDeciding(port) !== alone || !round.isFree(railCase.rail, node, alone))
          continue;
        const partner = choosePartner(railCase, position, port, round, alone);
        if (partner !== null) round.add(railCase, { pair: [node, partner], alone, soloOnUplink: false });
      }
    }
  }
  return round.tests;
}

const isDeciding = (port: PortConclusion<PairReading>) =>
  port.charges.length >= CONFIRMATIONS.slow - 1 && port.charges.some((reading) => reading.symptom === 'slow');

type Round = ReturnType<typeof createRound>;

function createRound() {
  const tests: PairTest[] = [];
  const taken = new Set<string>();
  const busyNodes = new Set<string>();
  const aloneNodes = new Set<string>();
  return {
    tests,
    isFree: (rail: number, node: string, alone: boolean) =>
      !taken.has(`${rail} node ${node}`) && !(alone ? busyNodes : aloneNodes).has(node),
    isUplinkFree: (rail: number, leaf: string | null) => !taken.has(`${rail} leaf ${leaf}`),
    add({ rail, evidence }: RailCase, test: Omit<PairTest, 'rail'>): void {
      tests.push({ rail, ...test });
      for (const node of test.pair) {
        taken.add(`${rail} node ${node}`);
        busyNodes.add(node);
        if (test.alone) aloneNodes.add(node);
        if (test.soloOnUplink) taken.add(`${rail} leaf ${evidence.leafOf(node)}`);
      }
    },
  };
}

/** One pair through each doubted uplink, with nothing else on it or on the far one. */
function planUplinkTests(railCase: RailCase, round: Round): void {
  const { rail, evidence, conclusions } = railCase;
  const { ports, trusted, uplinks } = conclusions;
  const testing = uplinks.doubts.filter(({ state }) => state === 'testing');
  if (testing.length === 0) return;
  const members = groupBy(
    evidence.nodes.filter((node) => trusted.has(node)),
    evidence.leafOf,
  );
  const doubted = new Set<string | null>(
    uplinks.doubts.filter(({ state }) => state !== 'congested').map(({ leaf }) => leaf),
  );
  const leastTested = (leaf: string | null) =>
    cheapest(members.get(leaf) ?? [], (node) =>
      round.isFree(rail, node, false) ? (ports.get(node)?.readings.length ?? 0) : null,
    );

  for (const { leaf } of testing) {
    if (!round.isUplinkFree(rail, leaf)) continue;
    const farLeaf = cheapest([...members.keys()], (other) => {
      if (other === null || other === leaf || !round.isUplinkFree(rail, other)) return null;
      return (uplinks.proven.has(other) ? 0 : 2) + (doubted.has(other) ? 1 : 0);
    });
    const near = leastTested(leaf);
    const far = farLeaf === null ? null : leastTested(farLeaf);
    if (near !== null && far !== null) round.add(railCase, { pair: [near, far], alone: false, soloOnUplink: true });
  }
}

/** Best is a good port, new to this one, on the same leaf, and near in name: so likely on the same leaf where that is unknown. */
function choosePartner(
  railCase: RailCase,
  position: number,
  port: PortConclusion<PairReading>,
  round: Round,
  alone: boolean,
) {
  const { rail, evidence, conclusions } = railCase;
  const { nodes, leafOf } = evidence;
  const node = nodes[position] ?? '';
  const leaf = leafOf(node);
  const met = groupBy(port.readings, (reading) => partnerIn(reading, node));
  const doubted = new Set<string | null>(conclusions.uplinks.doubts.map((doubt) => doubt.leaf));
  const leafHasTrusted = nodes.some((other) => conclusions.trusted.has(other) && leafOf(other) === leaf);

  const isClustered = conclusions.clusters.some((cluster) => cluster.nodes.includes(node));
  const costOf = (other: string, otherPosition: number): number | null => {
    const state = conclusions.ports.get(other)?.state;
    if (other === node || state === 'guilty' || port.partners?.includes(other) === false) return null;
    const crosses = leafOf(other) !== leaf;
    const times = met.get(other)?.length ?? 0;
    // Where no port of a leaf is known to work, its ports try each other: the uplink may be what hides a good one.
    const worthTrying = conclusions.trusted.size === 0 || (leaf !== null && !leafHasTrusted && !crosses && times < 2);
    if (!conclusions.trusted.has(other) && !worthTrying) return null;
    if (!round.isFree(rail, other, alone)) return null;
    if (crosses && !(round.isUplinkFree(rail, leaf) && round.isUplinkFree(rail, leafOf(other)))) return null;
    const throughDoubt = crosses && (isClustered || doubted.has(leaf) || doubted.has(leafOf(other)));
    const rank = (throughDoubt ? 100 : 0) + 4 * times + (state === 'good' ? 0 : 2) + (crosses ? 1 : 0);
    return rank + Math.abs(otherPosition - position) / nodes.length;
  };
  return cheapest(nodes, costOf);
}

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
