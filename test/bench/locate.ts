// npm run bench -- locate [--fleets 200] [--only NAME]. Every figure is simulated.

import { parseArgs } from 'node:util';
import { table } from '../../cli/output/text.ts';
import { OPENING_ROUNDS } from '../../server/engine/locate/opening.ts';
import { range } from '../../shared/collections.ts';
import { median } from '../../shared/stats.ts';
import { PLANS } from '../../shared/verdict.ts';
import { MACHINES } from '../../sim/models.ts';
import { uniform } from '../../sim/noise.ts';
import { leafIndex, type Scenario, scenarioSchema } from '../../sim/scenario.ts';
import { google, gpugate, nvidia, type Verdicts } from './locate-methods.ts';

const { values: flags } = parseArgs({
  options: { fleets: { type: 'string', default: '200' }, only: { type: 'string', default: '' } },
});
const FLEETS = Number(flags.fleets);
const NODES = 1024;
const PEERS = { "Google's method": google, "NVIDIA's method": nvidia };
const METHODS = { gpugate, ...PEERS };

function fleetOf(seed: number, badShare: number, port: object = { kind: 'slow-nic' }, more = []): Scenario {
  const order = range(NODES)
    .map((index) => [uniform(seed, index, 11), index + 1])
    .sort(([a], [b]) => a - b);
  const faults = order.slice(0, Math.round(badShare * NODES)).map(([, node]) => ({
    ...port,
    node,
    rail: Math.floor(MACHINES.h800.rails * uniform(seed, node, 12)),
    factor: 0.3 + 0.5 * uniform(seed, node, 13),
  }));
  return scenarioSchema.parse({
    nodes: NODES,
    nodesPerLeaf: 32,
    seed,
    noise: 0.01,
    dipRate: 0.01,
    faults: [...faults, ...more],
  });
}

const slowUplink = (seed: number) => ({
  kind: 'slow-uplink',
  leaf: Math.floor(32 * uniform(seed, 21)),
  rail: Math.floor(MACHINES.h800.rails * uniform(seed, 22)),
  factor: 0.3 + 0.5 * uniform(seed, 23),
});

function score(fleets: number, make: (seed: number) => Scenario, method: (scenario: Scenario) => Verdicts) {
  const total = {
    slow: 0,
    missed: 0,
    accepted: 0,
    healthy: 0,
    failed: 0,
    inconclusive: 0,
    named: 0,
    failedBehind: 0,
    rounds: [],
    tests: [],
  };
  for (const seed of range(fleets)) {
    const scenario = make(seed + 1);
    const { failedPorts, inconclusive, uplinks, rounds, tests } = method(scenario);
    const ports = scenario.faults.filter((fault) => 'node' in fault);
    const uplink = scenario.faults.find(({ kind }) => kind === 'slow-uplink');
    const bad = new Set(ports.map(({ node }) => node));
    const failed = new Set([...failedPorts].map((port) => Number.parseInt(port, 10)));
    const isBehind = (node: number) => leafIndex(scenario, node) === uplink?.leaf;
    total.slow += ports.length;
    total.missed += ports.filter(({ node, rail }) => !failedPorts.has(`${node} ${rail}`)).length;
    total.accepted += ports.filter(({ node }) => !failed.has(node) && !inconclusive.has(node)).length;
    total.healthy += NODES - bad.size;
    total.failed += [...failed].filter((node) => !bad.has(node)).length;
    total.failedBehind += [...failed].filter((node) => !bad.has(node) && isBehind(node)).length;
    total.inconclusive += [...inconclusive].filter(
      (node) => !bad.has(node) && !failed.has(node) && !isBehind(node),
    ).length;
    total.named += Number(uplinks.size === 1 && uplinks.has(`leaf${uplink?.leaf} ${uplink?.rail}`));
    total.rounds.push(rounds);
    total.tests.push(tests);
  }
  return total;
}

/** Prints a table, and returns the first method's score. */
function compare(title: string, fleets: number, make: (seed: number) => Scenario, methods: object = METHODS) {
  if (!title.includes(flags.only)) return null;
  const scores = Object.entries(methods).map(([name, method]) => ({ name, ...score(fleets, make, method) }));
  const head = [
    '',
    'PORTS MISSED',
    'BAD NODES ACCEPTED',
    'HEALTHY FAILED',
    'INCONCLUSIVE',
    'UPLINK NAMED',
    'ROUNDS',
    'WORST',
    'TESTS',
  ];
  const rows = scores.map(({ name, missed, accepted, failed, inconclusive, named, rounds, tests }) =>
    [name, missed, accepted, failed, inconclusive, named, median(rounds), Math.max(...rounds), median(tests)].map(
      String,
    ),
  );
  console.log(
    `\n${title}: ${fleets} simulated fleets, ${scores[0].slow} bad ports, ${scores[0].healthy} healthy nodes\n${table([head, ...rows]).join('\n')}`,
  );
  return scores[0];
}

const fewer = Math.ceil(FLEETS / 10);
const plain = compare('5% bad nodes', FLEETS, (seed) => fleetOf(seed, 0.05));
const uplink = compare('The same, and one slow uplink', FLEETS, (seed) =>
  fleetOf(seed, 0.05, undefined, [slowUplink(seed)]),
);
for (const share of [0.2, 0.5]) compare(`${share * 100}% bad nodes`, fewer, (seed) => fleetOf(seed, share));
for (const rate of [0.2, 0.5, 0.8]) {
  const byPlan = Object.fromEntries(
    PLANS.map((plan) => [`gpugate, ${plan}`, (scenario) => gpugate(scenario, OPENING_ROUNDS[plan])]),
  );
  compare(
    `Intermittent ports, slow ${rate * 100}% of the time`,
    fewer,
    (seed) => fleetOf(seed, 0.05, { kind: 'intermittent-nic', rate }),
    { ...byPlan, ...PEERS },
  );
}

const targets = {
  ...(plain && {
    'every slow port is named': plain.missed === 0,
    'at most 1 healthy node in 100,000 is failed': plain.failed <= plain.healthy / 100_000,
    'at most 1 in 1,000 is inconclusive': plain.inconclusive <= plain.healthy / 1000,
    'the median is at most 5 rounds, and the worst 8': median(plain.rounds) <= 5 && Math.max(...plain.rounds) <= 8,
  }),
  ...(uplink && {
    'the uplink is named in 99% of fleets, and no node is failed for it':
      uplink.named >= 0.99 * FLEETS && uplink.failedBehind === 0,
  }),
};
console.log(
  `\n${Object.entries(targets)
    .map(([target, met]) => `${met ? 'Met' : 'MISSED'}: ${target}`)
    .join('\n')}`,
);
process.exit(Object.values(targets).every(Boolean) ? 0 : 1);
