// The fleets that the locate benchmark draws, and what counts as right in each.

import { range } from '../../shared/collections.ts';
import { MACHINES } from '../../sim/models.ts';
import { uniform } from '../../sim/noise.ts';
import { leafIndex, nodeNumbers, type Scenario, scenarioSchema } from '../../sim/scenario.ts';
import { FLOOR_SHARE, type Verdicts } from './locate-methods.ts';

const NODES_PER_LEAF = { 16: 4, 128: 16, 1024: 32 };
const DIP_DEPTH = [0.5, 0.95];

/** Random choices for one fleet. */
function diceOf(seed: number, nodes: number) {
  let draws = 0;
  const between = (least: number, most: number) => least + (most - least) * uniform(seed, nodes, draws++, 11);
  const below = (count: number) => Math.floor(between(0, count));
  const rail = () => below(MACHINES.h800.rails);
  const numbers = range(nodes)
    .map((index) => [between(0, 1), index + 1])
    .sort(([a], [b]) => a - b)
    .map(([, number]) => number);
  const port = (kind = 'slow-nic') => ({ kind, node: numbers.pop(), rail: rail(), factor: between(0.3, 0.8) });
  return {
    between,
    below,
    port,
    ports: (share: number, make = () => port()) => range(Math.ceil(share * nodes)).map(make),
    onLeaf: (kind: string, least: number, most: number) => ({
      kind,
      leaf: below(nodes / NODES_PER_LEAF[nodes]),
      rail: rail(),
      factor: between(least, most),
    }),
    spine: () => ({ kind: 'oversubscribed', ratio: 2 + below(3) }),
    rough: () => ({ noise: between(0.01, 0.04), dipRate: between(0, 0.05), dipDepth: DIP_DEPTH }),
  };
}

const CALM = { noise: 0.01, dipRate: 0.01 };
const intermittent = (rate: number, conditions) => (dice) => ({
  ...conditions,
  faults: dice.ports(0.05, () => ({ ...dice.port('intermittent-nic'), factor: 0.5, rate })),
});

export const FAMILIES = {
  'noise 1-4%, dips to 5%': (dice) => ({ ...dice.rough(), faults: dice.ports(0.05) }),
  'noise 5%, dips 5%': (dice) => ({ noise: 0.05, dipRate: 0.05, dipDepth: DIP_DEPTH, faults: dice.ports(0.05) }),
  'a leaf at 0.85-0.95': (dice) => ({ ...dice.rough(), faults: [dice.onLeaf('slow-leaf', 0.85, 0.95)] }),
  'an uplink at 0.85-0.95': (dice) => ({ ...dice.rough(), faults: [dice.onLeaf('slow-uplink', 0.85, 0.95)] }),
  'a spine oversubscribed 2-4 times': (dice) => ({ ...dice.rough(), faults: [dice.spine()] }),
  'mixes of up to 5 faults': (dice) => {
    const kinds = [
      dice.port,
      dice.port,
      dice.port,
      () => dice.onLeaf('slow-leaf', 0.3, 0.95),
      () => dice.onLeaf('slow-uplink', 0.3, 0.95),
      dice.spine,
    ];
    return { ...dice.rough(), faults: range(1 + dice.below(5)).map(() => kinds[dice.below(kinds.length)]()) };
  },
  'calm, 5% bad nodes': (dice) => ({ ...CALM, faults: dice.ports(0.05) }),
  'calm, and a slow uplink': (dice) => ({
    ...CALM,
    faults: [...dice.ports(0.05), dice.onLeaf('slow-uplink', 0.3, 0.8)],
  }),
  'calm, 50% bad nodes': (dice) => ({ ...CALM, faults: dice.ports(0.5) }),
  'half the time, calm': intermittent(0.5, CALM),
  'half the time, dips 5%': intermittent(0.5, { noise: 0.02, dipRate: 0.05, dipDepth: DIP_DEPTH }),
  'burn-in: a fifth of the time, calm': intermittent(0.2, CALM),
  'burn-in: a fifth of the time, dips 5%': intermittent(0.2, { noise: 0.02, dipRate: 0.05, dipDepth: DIP_DEPTH }),
};

export const fleetOf = (family: string, seed: number, nodes: number, topology: boolean): Scenario =>
  scenarioSchema.parse({
    nodes,
    nodesPerLeaf: NODES_PER_LEAF[nodes],
    topology,
    seed,
    ...FAMILIES[family](diceOf(seed, nodes)),
  });

/** Counts for one fleet. */
export function mark(scenario: Scenario, { failedPorts, inconclusive, fabric }: Verdicts) {
  const ports = scenario.faults.filter((fault) => 'node' in fault);
  const switches = scenario.faults.filter((fault) => 'leaf' in fault);
  const bad = new Set(ports.map(({ node }) => node));
  const failed = new Set([...failedPorts].map((port) => Number.parseInt(port, 10)));
  const isBehind = (node: number, { leaf }) => leafIndex(scenario, node) === leaf;
  const isAccepted = (node: number) => !failed.has(node) && !inconclusive.has(node);
  const healthy = nodeNumbers(scenario).filter((node) => !bad.has(node));
  const away = healthy.filter((node) => !switches.some((fault) => isBehind(node, fault)));
  const clearlySlow = switches.filter(({ factor }) => factor < 0.97 * FLOOR_SHARE);
  // A finding is right if most of its nodes are behind a fault on its rail.
  const isRight = ({ rail, numbers }) =>
    2 * numbers.filter((node) => switches.some((fault) => fault.rail === rail && isBehind(node, fault))).length >=
    numbers.length;
  return {
    fleets: 1,
    ports: ports.length,
    missed: ports.filter(({ node, rail }) => !failedPorts.has(`${node} ${rail}`)).length,
    accepted: [...bad].filter(isAccepted).length,
    behind: healthy.filter((node) => clearlySlow.some((fault) => isBehind(node, fault))).length,
    acceptedBehind: healthy.filter((node) => isAccepted(node) && clearlySlow.some((fault) => isBehind(node, fault)))
      .length,
    healthy: healthy.length,
    failed: healthy.filter((node) => failed.has(node)).length,
    away: away.length,
    inconclusive: away.filter((node) => inconclusive.has(node) && !failed.has(node)).length,
    fabricBlamed: Number(!fabric.every(isRight)),
    onlyMarginal: Number(!fabric.every(isRight) && fabric.every((part) => isRight(part) || part.marginal)),
  };
}
