// Four agents in network namespaces train with real PyTorch over gloo. Needs root, iproute2, iperf3, ping, and PyTorch in
// python3 or in the Python that RIG_PYTHON names.

import assert from 'node:assert/strict';
import { type Cases, processesOf, runCases, until, verdictsOf } from './cases.ts';
import { startTcpFleet } from './tcp-fleet.ts';

const NODES = ['n1', 'n2', 'n3', 'n4'];
const python = process.env.RIG_PYTHON ?? 'python3';
const fleet = await startTcpFleet(NODES, async () => ({ training: { python } }));
const profile = { name: 'cpus', gpus: { count: 0 }, rdma: { ports: 0 }, training: { steps: 5 } };
const trainers = () => processesOf(/python/);

async function train(request = {}) {
  const run = await fleet.ended(await fleet.startRun({ profile, only: ['training'], ...request }), 600);
  await until('no PyTorch is left', () => trainers().length === 0);
  return { run, verdicts: verdictsOf(run) };
}

async function withAgents(configs: Record<string, object>, body: () => Promise<void>) {
  const restart = (configOf: (node: string) => object) =>
    Promise.all(
      Object.keys(configs).map(async (node) => {
        await fleet.agents.get(node).stop();
        await fleet.startAgent(node, fleet.sandbox.write(`${node}.json`, { training: { python }, ...configOf(node) }));
      }),
    );
  await restart((node) => configs[node]);
  await body().finally(() => restart(() => ({})));
}

const failedIn = (verdicts: Record<string, string>) =>
  Object.fromEntries(Object.entries(verdicts).filter(([, verdict]) => verdict.startsWith('fail')));

const CASES: Cases = {
  async 'a healthy fleet is accepted, and the report has its figures and its PyTorch'() {
    const { run } = await train({ only: undefined });
    assert.equal(run.accepted, true);
    const { stdout } = await fleet.cli('report', run.id, '--format', 'json');
    const { groupFigures, software } = JSON.parse(stdout);
    assert.deepEqual([...new Set(groupFigures.map(({ nodeCount }) => nodeCount))], [2, 4]);
    assert.match(software[0].text, /^PyTorch 2\.\d+.* with gloo$/);
  },

  'a straggler and a rank with corrupted weights are named, and not those who train with them': () =>
    withAgents({ n2: { test: { stepDelaySeconds: 0.6 } }, n3: { test: { corruptWeights: true } } }, async () => {
      assert.deepEqual(failedIn((await train()).verdicts), {
        n2: 'fail training.rate',
        n3: 'fail training.wrong-data',
      });
    }),

  'a Python without PyTorch fails no node, and says what to do': () =>
    withAgents({ n4: { training: { python: '/usr/bin/false' } } }, async () => {
      const { verdicts } = await train({ nodes: ['n4'] });
      assert.deepEqual(verdicts, { n4: 'inconclusive training.untested' });
    }),

  async 'a cancel leaves no rank'() {
    const { id } = await fleet.startRun({ profile, only: ['training'], nodes: ['n1'] });
    await until('a rank is forked', () => trainers().length > 1, { seconds: 120 });
    await fleet.cli('cancel', id);
    await until('no PyTorch is left', () => trainers().length === 0, { seconds: 3 });
  },
};

await runCases(CASES, fleet.sandbox.close);
