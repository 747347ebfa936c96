// npm run bench -- locate [--scale 1] [--seed 1] [--only NAME] [--ours]. Every figure is simulated.

import { parseArgs } from 'node:util';
import { table } from '../../cli/output/text.ts';
import { CHEAP_ROUNDS } from '../../server/engine/locate/opening.ts';
import { range } from '../../shared/collections.ts';
import { FAMILIES, fleetOf, mark } from './locate-families.ts';
import { google, gpugate, nvidia } from './locate-methods.ts';

const { values: flags } = parseArgs({
  options: {
    scale: { type: 'string', default: '1' },
    seed: { type: 'string', default: '1' },
    only: { type: 'string', default: '' },
    ours: { type: 'boolean', default: false },
  },
});
/** Of each size, with a topology and again without. A burn-in has a tenth as many. */
const FLEETS = { 16: 500, 128: 100, 1024: 30 };
const HEAD = [
  '',
  'PORTS MISSED',
  'BAD NODES ACCEPTED',
  'ACCEPTED BEHIND A FAULT',
  'HEALTHY FAILED',
  'INCONCLUSIVE',
  'FABRIC BLAMED',
  'OF THOSE, ONLY MARGINAL',
  'MOST ROUNDS',
];

const sumOf = (marks) =>
  Object.fromEntries(Object.keys(marks[0]).map((key) => [key, marks.reduce((total, each) => total + each[key], 0)]));

function rowOf(name: string, marks) {
  const all = sumOf(marks);
  return [
    name,
    `${all.missed}/${all.ports}`,
    `${all.accepted}/${all.ports}`,
    `${all.acceptedBehind}/${all.behind}`,
    `${all.failed}/${all.healthy}`,
    `${all.inconclusive}/${all.away}`,
    `${all.fabricBlamed}/${all.fleets}`,
    `${all.onlyMarginal}`,
    `${Math.max(...marks.map(({ rounds }) => rounds))}`,
  ];
}

function targetsOf(family: string, marks): Record<string, boolean> {
  const all = sumOf(marks);
  return {
    'at most 1 healthy node in 100,000 is failed': all.failed <= all.healthy / 100_000,
    'healthy fabric is blamed in at most 1 fleet in 1,000': all.fabricBlamed <= all.fleets / 1000,
    'at most 1% are inconclusive': all.inconclusive <= all.away / 100,
    ...(family.startsWith('half')
      ? { '90% of the bad nodes are not accepted': all.accepted <= 0.1 * all.ports }
      : family.startsWith('burn-in')
        ? { '99% of the bad ports are named': all.missed <= 0.01 * all.ports }
        : { 'every slow port is named': all.missed === 0 }),
  };
}

for (const family of Object.keys(FAMILIES).filter((name) => new RegExp(flags.only).test(name))) {
  const plan = family.startsWith('burn-in') ? 'burn-in' : 'standard';
  const scale = Number(flags.scale) / (plan === 'burn-in' ? 10 : 1);
  const marksOf = (method, topology: boolean) =>
    Object.entries(FLEETS).flatMap(([nodes, fleets]) =>
      range(Math.round(scale * fleets)).map((index) => {
        const seed = Number(flags.seed) * 100_000 + 2 * index + Number(topology);
        const scenario = fleetOf(family, seed, Number(nodes), topology);
        const verdicts = method(scenario);
        return { ...mark(scenario, verdicts), rounds: verdicts.rounds };
      }),
    );
  const [mapped, unmapped] = [true, false].map((topology) =>
    marksOf((scenario) => gpugate(scenario, CHEAP_ROUNDS[plan]), topology),
  );
  const peers = Object.entries(flags.ours ? {} : { "Google's method": google, "NVIDIA's method": nvidia });
  const rows = [
    rowOf('gpugate', [...mapped, ...unmapped]),
    rowOf('  with a topology', mapped),
    rowOf('  without', unmapped),
    ...peers.map(([name, method]) => rowOf(name, [...marksOf(method, true), ...marksOf(method, false)])),
  ];
  const missed = Object.entries(targetsOf(family, [...mapped, ...unmapped])).filter(([, met]) => !met);
  console.log([`\n${family}`, ...table([HEAD, ...rows]), ...missed.map(([target]) => `MISSED: ${target}`)].join('\n'));
  if (missed.length > 0) process.exitCode = 1;
}
