// The rules on who imports what. Biome refuses cycles between files, through types too.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { build } from 'esbuild';
import { expect, test } from 'vitest';

/** Each may import those after it, and none before. */
const SERVER_LAYERS = [
  ...[
    'server.ts',
    'gate-worker.ts',
    'run-worker.ts',
    'report-worker.ts',
    'web/',
    'metrics/',
    'http/',
    'deliveries/',
    'doctor/',
    'notify/',
    'diagnose/',
    'tune/',
    'schedulers/',
    'report/',
  ],
  ...['live/', 'runs/', 'fleet/', 'auth/', 'store/', 'profiles/', 'config.ts', 'refusal.ts'],
  ...[
    'plan/',
    'digest/',
    'verdict/',
    'judge/',
    'catalogue.ts',
    'checks/',
    'benchmarks/',
    'kit/',
    'locate/',
    'model/',
  ].map((layer) => `engine/${layer}`),
].map((layer) => `server/${layer}`);

const RULES = [
  { why: 'shared/ imports nothing else of ours', from: /^shared\//, to: /^(agent|server|sim|cli)\// },
  { why: 'the agent imports only shared/', from: /^agent\//, to: /^(server|sim|cli)\// },
  { why: 'the server imports only shared/', from: /^server\//, to: /^(agent|sim|cli)\// },
  { why: 'the simulator does not know the command line', from: /^sim\//, to: /^cli\// },
  { why: 'only server/store/ holds SQL', from: /^(?!server\/store\/)/, to: /^better-sqlite3$/ },
  { why: 'only the GPU worker loads native libraries', from: /^(?!agent\/gpu\/)/, to: /^koffi$/ },
  { why: 'only agent/host/ touches the machine', from: /^agent\/(?!host|gpu)/, to: /^node:(child_process|fs)/ },
  { why: 'the engine is pure', from: /^server\/engine\//, to: /^node:|^shared\/clock/ },
  {
    why: 'planning, judging and verdicts are given the catalogue',
    from: /^server\/engine\/(plan|digest|verdict|judge)\//,
    to: /^server\/engine\/(catalogue|checks|benchmarks|kit\/(nccl|perftest|gpu-tests))/,
  },
  {
    why: 'reports, pages and metrics name no benchmark',
    from: /^server\/(report|web|metrics|http)\//,
    to: /^server\/engine\/(checks|benchmarks|kit\/(nccl|perftest|gpu-tests))/,
  },
];

const layerOf = (file) => SERVER_LAYERS.findIndex((layer) => file.startsWith(layer));

function breachesBy(from, to) {
  const isUpward = layerOf(to) >= 0 && layerOf(to) < layerOf(from);
  const broken = RULES.filter((rule) => rule.from.test(from) && rule.to.test(to)).map(({ why }) => why);
  return [...broken, ...(isUpward ? ['imports go one way'] : [])].map((why) => `${from} imports ${to}: ${why}`);
}

const files = ['agent', 'cli', 'server', 'shared', 'sim'].flatMap((folder) =>
  readdirSync(folder, { recursive: true }).flatMap((file) => (/\.tsx?$/.test(file) ? join(folder, file) : [])),
);
const imports = files.flatMap((from) =>
  [...readFileSync(from, 'utf8').matchAll(/(?:\bfrom |^import |\bimport\()['"]([^'"\s]+)['"]/gm)].map(([, to]) => [
    from,
    to.startsWith('.') ? join(dirname(from), to) : to,
  ]),
);

test('every file of the server is in a layer', () => {
  expect(files.filter((file) => file.startsWith('server/') && layerOf(file) < 0)).toEqual([]);
});

test('no import breaks a rule', () => {
  expect(imports).toContainEqual(['server/store/store.ts', 'better-sqlite3']);
  expect(imports.flatMap(([from, to]) => breachesBy(from, to))).toEqual([]);
});

test.each([
  ['server/store/runs.ts', 'server/report/model.ts'],
  ['server/engine/kit/layout.ts', 'server/engine/checks/kernel.ts'],
  ['server/engine/plan/next.ts', 'server/engine/catalogue.ts'],
  ['server/web/format.ts', 'server/engine/benchmarks/ip/task.ts'],
  ['agent/probes/gpus.ts', 'node:fs/promises'],
  ['cli/main.ts', 'better-sqlite3'],
])('%s may not import %s', (from, to) => expect(breachesBy(from, to)).toHaveLength(1));

// Nothing type-checks them, and most run only by hand.
test('every rig and benchmark finds all that it imports', async () => {
  const { warnings } = await build({
    entryPoints: ['test/rigs/*.ts', 'test/bench/*.ts'],
    bundle: true,
    format: 'esm',
    platform: 'node',
    packages: 'external',
    outdir: 'build',
    write: false,
  });
  expect(warnings).toEqual([]);
});
