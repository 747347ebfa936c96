// Five agents in network namespaces, with real ping and iperf3 over shaped links. Needs root, iproute2, iperf3 and ping.

import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { z } from 'zod';
import { createRestClient } from '../../shared/rest-client.ts';
import { runSchema } from '../../shared/verdict.ts';
import { createSandbox } from '../support/processes.ts';
import { type Cases, processesOf, runCases, until, verdictsOf } from './cases.ts';
import { attemptsOf } from './link-attempts.ts';
import { createNetwork, HEAD_ADDRESS, HEALTHY_MBPS, isolate } from './network.ts';

const NODES = ['n1', 'n2', 'n3', 'n4', 'n5'];
const SLOW_MBPS = 30;
const FLOOR_GBPS = 0.08;

isolate();
// The first process of a pid namespace ignores signals that it does not handle.
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));

const network = createNetwork(NODES);
const sandbox = createSandbox();
const server = await sandbox.startServer(`${HEAD_ADDRESS}:0`);
assert.match(server.url, /^https:/);
const call = createRestClient({ ...server, caPem: readFileSync(server.env.GPUGATE_CA, 'utf8') });
await Promise.all(
  NODES.map((node) =>
    server.startAgent(node, ['--listen', `${network.addressOf(node)}:0`], {}, network.launcherOf(node)),
  ),
);
const profile = sandbox.write('profile.json', {
  name: 'tcp-only',
  gpus: { count: 0 },
  rdma: { ports: 0 },
  tcp: { minGbps: FLOOR_GBPS },
});

const tools = () => processesOf(/^(iperf3|ping)$/);
const startRun = (flag: string) => server.cli('run', NODES.join(), '--profile', profile, flag);
const allPassBut = (odd = {}) => ({ ...Object.fromEntries(NODES.map((node) => [node, 'pass'])), ...odd });

async function run() {
  const { code, stdout, stderr } = await startRun('--json');
  assert.ok(stdout, stderr);
  const result = runSchema.parse(JSON.parse(stdout));
  const verdicts = verdictsOf(result);
  const attempts = await attemptsOf(call, result.id, 'ip');
  assert.deepEqual(tools(), [], 'no tool is left after the run');
  assert.deepEqual(result.fabric, [], 'the fabric is not blamed');
  return { code, result, attempts, verdicts };
}

async function assertFailsAlone(findingCode: string, ...[node, end, fault]: Parameters<typeof network.setEnd>) {
  network.setEnd(node, end, fault);
  const { code, verdicts, result } = await run().finally(() => network.setEnd(node, end));
  assert.deepEqual([code, verdicts], [1, allPassBut({ [node]: `fail ${findingCode}` })]);
  return result.nodes.flatMap(({ findings }) => findings).find((finding) => finding.code === findingCode);
}

async function assertSlowAlone(node: string, end: 'host' | 'switch') {
  const finding = await assertFailsAlone('tcp.bandwidth', node, end, { mbps: SLOW_MBPS });
  assert.deepEqual([finding?.part, finding?.expected], ['eth0', FLOOR_GBPS]);
  assertNear(z.number().parse(finding?.observed), SLOW_MBPS);
}

function assertNear(Gbps: number, shapedMbps: number) {
  const share = (Gbps * 1000) / shapedMbps;
  assert.ok(share > 0.4 && share < 1.5, `${Gbps} Gb/s on a link shaped to ${shapedMbps} Mb/s`);
}

const CASES: Cases = {
  async 'a healthy fleet is accepted, at the rate of its links'() {
    const { code, result, attempts, verdicts } = await run();
    assert.deepEqual([code, result.accepted, result.simulated, verdicts], [0, true, false, allPassBut()]);
    assert.deepEqual([...new Set(attempts.flatMap(({ nodes }) => nodes))].sort(), NODES);
    for (const { values } of attempts) assertNear(values[0]?.value, HEALTHY_MBPS);
  },

  'a node that is slow to reach is failed, and its partners pass': () => assertSlowAlone('n2', 'switch'),

  'a node that is slow to send is failed, and its partners pass': () => assertSlowAlone('n5', 'host'),

  async 'a wrong MTU on a host is named, on that node alone'() {
    await assertFailsAlone('ip.mtu', 'n3', 'host', { mtuBytes: 1500 });
  },

  async 'a wrong MTU on a switch port is named, on that node alone'() {
    await assertFailsAlone('ip.mtu', 'n4', 'switch', { mtuBytes: 1500 });
  },

  async '`gpugate pair` gives both machines the verdict, and leaves nothing running'() {
    const first = sandbox.start(['pair', '--profile', profile], {}, network.launcherOf('n1'));
    const [, line] = await first.printed(/gpugate (pair \S+ \S+)\n/);
    const ends = await Promise.all([first.ended, sandbox.start(line.split(' '), {}, network.launcherOf('n2')).ended]);
    console.log(ends[1].stdout.replace(/^/gm, '    '));
    for (const { code, stdout, stderr } of ends)
      assert.deepEqual([code, /TCP, the slower way[\s\S]*^ACCEPTED: 2 of 2/m.test(stdout)], [0, true], stdout + stderr);
    assert.deepEqual([tools(), readdirSync('/run').filter((name) => name.startsWith('gpugate-pair'))], [[], []]);
  },

  async 'a cancel leaves no iperf3, not even a frozen one'() {
    const id = (await startRun('--detach')).stdout.trim();
    // A client that is not frozen would soon end by itself.
    await until('a transfer has started', () =>
      processesOf(/^iperf3$/).some(({ pid, args }) => args.includes('-c') && process.kill(pid, 'SIGSTOP')),
    );
    const cancelledAtMs = performance.now();
    await server.cli('cancel', id);
    assert.ok(performance.now() - cancelledAtMs < 30_000, "the cancel does not wait for the tool's deadline of 45 s");
    assert.equal((await call('GET', `/v1/runs/${id}`, runSchema)).state, 'cancelled');
    assert.deepEqual(tools(), []);
  },
};

await runCases(CASES, sandbox.close);
