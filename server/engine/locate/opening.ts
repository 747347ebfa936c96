import { range } from '../../../shared/collections.ts';
import type { Plan } from '../../../shared/verdict.ts';
import { circlePairs, type Pair, pairsAcrossLeaves, pairsInsideLeaves } from './pairing.ts';
import type { PairTest, RailCase } from './retests.ts';
import { groupKeyOf } from './symptom.ts';

/** How many opening rounds each plan has. A burn-in's many are for ports that are slow only some of the time. */
export const OPENING_ROUNDS: Record<Plan, number> = { quick: 1, standard: 2, 'burn-in': 16 };

/** The next opening round: disjoint pairs on every rail at once, within the leaves and across them by turns. Empty when they are over. */
export function planOpening(cases: readonly RailCase[], roundsDone: number): PairTest[] {
  const testsOf = (pairsOn: (railCase: RailCase) => Pair[]) =>
    cases.flatMap((railCase) =>
      pairsOn(railCase).map((pair) => ({ rail: railCase.rail, pair, alone: cases.length === 1, soloOnUplink: false })),
    );
  const rounds = cases[0]?.evidence.openingRounds ?? 0;
  if (rounds === 'all') return testsOf(unmetPairs);

  for (let round = roundsDone; round < rounds; round++) {
    const pairing = round % 2 === 0 ? pairsInsideLeaves : pairsAcrossLeaves;
    const tests = testsOf(({ evidence }) => pairing(shuffled(evidence.nodes, round), evidence.leafOf));
    if (tests.length > 0) return tests;
  }
  return [];
}

/** After the first two rounds, another order each time, so that the partners change. */
function shuffled(nodes: readonly string[], round: number): readonly string[] {
  if (round < 2) return nodes;
  const keyOf = (index: number) => Math.imul(index + 1, Math.imul(2 * round + 1, 0x9e3779b1)) ** 2 % 65_521;
  return nodes
    .map((node, index) => ({ node, key: keyOf(index) }))
    .sort((a, b) => a.key - b.key)
    .map(({ node }) => node);
}

/** The first round of the tournament that has pairs left. A port that hangs would cost every round its deadline, so it drops out. */
function unmetPairs({ evidence, conclusions }: RailCase): Pair[] {
  const met = new Set(evidence.readings.map(({ nodes }) => groupKeyOf(nodes)));
  const isOut = (node: string) =>
    conclusions.ports.get(node)?.state === 'guilty' && conclusions.ports.get(node)?.symptom !== 'slow';
  for (const round of range(evidence.nodes.length)) {
    const pairs = circlePairs(evidence.nodes, round).filter((pair) => !met.has(groupKeyOf(pair)) && !pair.some(isOut));
    if (pairs.length > 0) return pairs;
  }
  return [];
}
