import { groupsOf, range, runsOf } from '../../../shared/collections.ts';
import type { Plan } from '../../../shared/verdict.ts';
import { circlePairs, type Pair, pairsAcrossLeaves, pairsInsideLeaves } from './pairing.ts';
import type { Rounds } from './rail.ts';
import type { PairTest, RailCase } from './retests.ts';
import { groupKeyOf, isWhole } from './symptom.ts';

/** Where a round costs a couple of seconds. The many opening rounds are for ports that are slow only some of the time. */
export const CHEAP_ROUNDS: Record<Plan, Rounds> = {
  quick: { opening: 1, most: 12 },
  standard: { opening: 5, most: 12 },
  'burn-in': { opening: 32, most: 48 },
};

/** Where every round starts its tools afresh. */
export const COSTLY_ROUNDS: Record<Plan, Rounds> = {
  quick: { opening: 1, most: 12 },
  standard: { opening: 2, most: 12 },
  'burn-in': { opening: 16, most: 32 },
};

/** A tournament, and as many rounds again to repeat its bad pairs. */
export const everyPairRounds = (nodes: number): Rounds => ({ opening: 'all', most: 2 * nodes + 12 });

/** The next opening round: disjoint pairs on every rail at once, within the leaves or across them. Empty when they are over. */
export function planOpening(cases: readonly RailCase[], roundsDone: number): PairTest[] {
  const testsOf = (pairsOn: (railCase: RailCase) => Pair[]) =>
    cases.flatMap((railCase) =>
      pairsOn(railCase).map((pair) => ({ rail: railCase.rail, pair, alone: cases.length === 1, soloOnUplink: false })),
    );
  const rounds = cases[0]?.evidence.rounds.opening ?? 0;
  if (rounds === 'all') return testsOf(unmetPairs);

  for (let round = roundsDone; round < rounds; round++) {
    // A reading within a leaf says more of its ports, so those are the most.
    const isAcross = round === 1 || round % 4 === 3;
    const tests = testsOf((railCase) => (isAcross ? across(railCase, round) : inside(railCase, round)));
    if (tests.length > 0) return tests;
  }
  return [];
}

/** A port that hangs would cost every round its deadline, so it drops out once that is settled. */
function stillIn(railCase: RailCase): readonly string[] {
  const { nodes, readings } = railCase.evidence;
  if (readings.every(isWhole)) return nodes;
  return nodes.filter((node) => {
    const port = railCase.conclusions.ports.get(node);
    return !port || port.wants || port.symptom === null || port.symptom === 'slow';
  });
}

function across(railCase: RailCase, round: number): Pair[] {
  const { leafOf } = railCase.evidence;
  const nodes = stillIn(railCase);
  const [mapped, unmapped] = [
    nodes.filter((node) => leafOf(node) !== null),
    nodes.filter((node) => leafOf(node) === null),
  ];
  // Where leaves are unknown, partners must stay far apart in name, so only the names within a sixth of the fleet are mixed.
  const sixth = Math.max(1, Math.floor(unmapped.length / 6));
  const half = Math.ceil(unmapped.length / 2);
  const mixed = groupsOf(unmapped.slice(half).entries(), ([index]) => Math.floor(index / sixth)).flatMap((some) =>
    shuffled(
      some.map(([, node]) => node),
      round + 1,
    ),
  );
  return pairsAcrossLeaves([...shuffled(mapped, round), ...unmapped.slice(0, half), ...mixed], leafOf);
}

function inside(railCase: RailCase, round: number): Pair[] {
  const { leafOf } = railCase.evidence;
  const nodes = stillIn(railCase);
  const turn = round - Math.floor((round + 1) / 4) - Number(round > 1);
  return [
    ...pairsInsideLeaves(
      shuffled(
        nodes.filter((node) => leafOf(node) !== null),
        round,
      ),
      leafOf,
    ),
    ...runsOf(nodes, (node) => leafOf(node) === null).flatMap((row) => pairsInRow(row, turn)),
  ];
}

/** Each with the next in name, then with the one before, then with the next but one. */
function pairsInRow(row: readonly string[], turn: number): Pair[] {
  const skipped = (turn % 3 === 1 || turn % 6 === 5) && row.length > 2 ? 1 : 0;
  const rest = row.slice(skipped);
  const crossed = rest.map((node, index) => {
    const isInFour = turn % 3 === 2 && (index | 3) < rest.length;
    return (isInFour && rest[index + ([0, 1, -1, 0][index % 4] ?? 0)]) || node;
  });
  return pairsInsideLeaves(crossed, () => null);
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

/** The first round of the tournament that has pairs left. */
function unmetPairs(railCase: RailCase): Pair[] {
  const { nodes, readings } = railCase.evidence;
  const met = new Set(readings.map((reading) => groupKeyOf(reading.nodes)));
  const playing = new Set(stillIn(railCase));
  for (const round of range(nodes.length)) {
    const pairs = circlePairs(nodes, round).filter(
      (pair) => !met.has(groupKeyOf(pair)) && pair.every((node) => playing.has(node)),
    );
    if (pairs.length > 0) return pairs;
  }
  return [];
}
