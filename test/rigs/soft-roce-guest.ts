// Runs inside the machine that soft-roce.ts boots. One process holds the server and both agents, since Node starts slowly there.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir, uptime } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { defaultAgentConfig } from '../../agent/config.ts';
import { runAgentDaemon } from '../../agent/daemon.ts';
import { createRealHost } from '../../agent/host/real-host.ts';
import { createClient } from '../../cli/client.ts';
import { startServer } from '../../server/server.ts';
import { unique } from '../../shared/collections.ts';
import { createLog } from '../../shared/log.ts';
import { createRestClient } from '../../shared/rest-client.ts';
import { type Cases, processesOf, runCases, until, verdictsOf } from './cases.ts';
import { attemptsOf } from './link-attempts.ts';

const NODES = ['n1', 'n2'];
const LOOPBACK = { host: '127.0.0.1', port: 0 };
/** Emulation is good for formats and failures, and says nothing of speed. */
const BANDWIDTH = { minShare: 0.0001 };
const LATENCY = { maxLatencyUs: 1_000_000 };
/** Polling takes CPU time from the tools. */
const PATIENTLY = { seconds: 240, everyMs: 500 };

assert.match(readFileSync('/proc/mounts', 'utf8'), /^host \/ 9p /m, 'run soft-roce.ts, which boots a machine for this');
const dir = mkdtempSync(join(tmpdir(), 'gpugate-'));
const log = createLog('warn');
const stopping = new AbortController();

function createDevices() {
  const ip = ['link set lo up', 'link add ve0 type veth peer name ve1'];
  for (const index of NODES.keys())
    ip.push(`address add 10.78.0.${index + 1}/24 dev ve${index}`, `link set ve${index} mtu 4200 up`);
  execFileSync('ip', ['-batch', '-'], { input: ip.join('\n') });
  for (const index of NODES.keys()) {
    // Both ends share one network stack, as this kernel's rxe knows no namespaces.
    writeFileSync(`/proc/sys/net/ipv4/conf/ve${index}/accept_local`, '1');
    execFileSync('rdma', `link add rxe${index} type rxe netdev ve${index}`.split(' '));
  }
}

/** This machine as it is, but with one RDMA device. */
function hostRootWith(device: string) {
  const root = join(dir, device);
  let folder = '/';
  for (const step of ['sys', 'class', 'infiniband']) {
    mkdirSync(join(root, folder, step), { recursive: true });
    for (const name of readdirSync(folder).filter((each) => each !== step))
      symlinkSync(join(folder, name), join(root, folder, name));
    folder = join(folder, step);
  }
  symlinkSync(join(folder, device), join(root, folder, device));
  return root;
}

createDevices();
const server = await startServer({ dataDir: join(dir, 'server'), listen: LOOPBACK, log });
const access = { url: server.url, token: server.adminToken };
const client = createClient(access);
const call = createRestClient(access);
const joinToken = await client.createToken('join');
let listed = 0;
const agents = NODES.map((name, index) =>
  runAgentDaemon({
    name,
    config: defaultAgentConfig(),
    host: createRealHost({ root: hostRootWith(`rxe${index}`) }),
    dataDir: join(dir, name),
    listen: LOOPBACK,
    serverUrl: server.url,
    readJoinToken: () => joinToken,
    log,
    signal: stopping.signal,
    onListed: () => listed++,
  }),
);
await until('both agents are listed', () => listed === NODES.length, PATIENTLY);
console.log(`The guest was ready after ${Math.round(uptime())} s`);

const tools = () => processesOf(/^ib_write_/);

async function run(write: object, meanwhile = async () => {}, only?: string[]) {
  const profile = { name: 'soft-roce', plan: 'quick', gpus: { count: 0 }, rdma: { ports: 1, write } };
  const { id } = await client.startRun({ nodes: NODES, profile, plan: 'quick', only });
  await meanwhile();
  await until('the run has ended', async () => (await client.run(id)).state !== 'running', {
    ...PATIENTLY,
    everyMs: 2000,
  });
  const result = await client.run(id);
  const verdicts = verdictsOf(result);
  const attempts = await attemptsOf(call, id, 'rdma');
  assert.deepEqual(tools(), [], 'no tool is left after the run');
  return { result, attempts, verdicts };
}

const factsSchema = z.object({ facts: z.array(z.object({ value: z.unknown().optional(), raw: z.string() })) });
const testsSchema = z.object({ tests: z.array(z.object({ name: z.string(), value: z.number().nullable() })) });

/** What the second member, which runs the clients, made of each test, and what its tools printed. */
async function clientSideOf(runId: string, attemptId: string) {
  const { value, raw } = (await call('GET', `/v1/runs/${runId}/attempts/${attemptId}`, factsSchema)).facts[1];
  return { ...testsSchema.parse(value), raw };
}

const packetsSentBy = (device: string) =>
  Number(readFileSync(`/sys/class/infiniband/${device}/ports/1/hw_counters/sent_pkts`, 'utf8'));

async function killServerInMidTest() {
  const before = packetsSentBy('rxe1');
  const often = { ...PATIENTLY, everyMs: 100 };
  const isFirstServer = (args: string[]) =>
    args.includes('-D') && !args.includes(LOOPBACK.host) && !args.includes('--reversed');
  let pid = 0;
  await until('its server has started', () => (pid = tools().find(({ args }) => isFirstServer(args))?.pid ?? 0), often);
  await until('writes are flowing', () => packetsSentBy('rxe1') > before + 100, often);
  process.kill(pid, 'SIGKILL');
}

const CASES: Cases = {
  async 'both nodes pass, on real writes in loopback and each way, and real latency'() {
    const { result, attempts, verdicts } = await run({ ...BANDWIDTH, ...LATENCY });
    assert.deepEqual([result.accepted, result.simulated, verdicts], [true, false, { n1: 'pass', n2: 'pass' }]);
    // On a busy machine perftest can fail to calibrate its clock, and the run rightly tries again.
    const [{ id, values }] = attempts.filter(({ detail = '' }) => !detail.includes('could not time its clock'));
    const { tests, raw } = await clientSideOf(result.id, id);
    console.log(`    ${JSON.stringify(tests)}`);
    assert.deepEqual(
      tests.map(({ name, value }) => [name, (value ?? 0) > 0]),
      ['write', 'write-back', 'latency'].map((name) => [name, true]),
    );
    const [write, writeBack, latency] = tests.map(({ value }) => value ?? 0);
    assert.deepEqual(values, [
      { figure: 'write', value: Math.min(write, writeBack), unit: 'Gb/s' },
      { figure: 'latency', value: latency, unit: 'us' },
    ]);
    const loopbacks = (await attemptsOf(call, result.id, 'loopback')).filter(({ values }) => values[0]?.value > 0);
    assert.deepEqual(unique(loopbacks.flatMap(({ nodes }) => nodes)).sort(), NODES);
    assert.match(raw, /Device\s*: rxe1/);
  },

  async 'a perftest server killed in mid-test gives an error and no figure, and fails nobody'() {
    const { result, attempts } = await run(BANDWIDTH, killServerInMidTest, ['rdma.write']);
    assert.deepEqual([result.state, attempts[0].result, attempts[0].values], ['done', 'error', []]);
    assert.deepEqual(
      result.nodes.filter(({ status }) => status === 'fail'),
      [],
    );
  },
};

await runCases(CASES, async () => {
  stopping.abort();
  await Promise.all(agents);
  await server.close();
});
