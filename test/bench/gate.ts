// npm run bench -- gate. The gate route beside a bare node:http server, and under a burst of new TLS connections. Needs wrk.

import assert from 'node:assert/strict';
import { execFile, fork, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { connect, createSecureContext } from 'node:tls';
import { promisify } from 'node:util';
import { startServer } from '../../server/server.ts';
import { openStore } from '../../server/store/store.ts';
import { range } from '../../shared/collections.ts';
import { createLog } from '../../shared/log.ts';
import { createRestClient } from '../../shared/rest-client.ts';
import { median } from '../../shared/stats.ts';
import { runSchema } from '../../shared/verdict.ts';
import { createSimAgents, LOOPBACK } from '../../sim/agents.ts';
import { nodeName, nodeNumbers, scenarioSchema, topologyOf } from '../../sim/scenario.ts';
import { until } from '../rigs/cases.ts';
import { simulate } from '../support/in-process.ts';
import { loopbackTlsOf } from './loopback-tls.ts';

const STORED_NODES = 10_000;
const TURNS = 15;
const LEAST_SHARE = 0.7;
const RUN_NODES = Number(process.env.GPUGATE_RUN_NODES ?? 256);
const BURST = 1000;
/** The key exchange of each burst: OpenSSL's first choice, and the costly one that some systems' policies put first. */
const CURVES = ['X25519', 'X25519', 'X25519', 'P-384'];
const PROLOG_MS = 1500;
const scenario = scenarioSchema.parse({ nodes: RUN_NODES, noise: 0.01 });
const log = createLog('error');

/** Each runs in a process of its own. */
const ROLES = {
  async gpugate({ dataDir, tls }) {
    const server = await startServer({
      dataDir,
      tls,
      log,
      listen: LOOPBACK,
      simulated: true,
      topology: topologyOf(scenario),
    });
    // Stored nodes without agents are dialled once at the start, which is not what is measured.
    const { fleet } = server;
    const names = fleet.names();
    await until('every stored node was dialled', () => names.every((name) => fleet.presence.silenceOf(name)), {
      seconds: 600,
      everyMs: 500,
    });
    return { url: server.url, token: server.adminToken };
  },
  async bare({ tls }) {
    const answer = (_request, response) => response.end('allow\n');
    const server = tls
      ? createHttpsServer({ key: tls.keyPem, cert: tls.certificatePem }, answer)
      : createServer(answer);
    await once(server.listen({ ...LOOPBACK, backlog: 4096 }), 'listening');
    return { url: `${tls ? 'https' : 'http'}://127.0.0.1:${server.address().port}` };
  },
  async agents({ dataDir, server }) {
    await createSimAgents(scenario, { server, dataDir, log }).startAll();
    return {};
  },
};

async function start(role: keyof typeof ROLES, options) {
  const child = fork(process.argv[1], [role, JSON.stringify(options)]);
  const [answer] = await Promise.race([once(child, 'message'), once(child, 'exit').then(() => [null])]);
  assert.ok(answer, `${role} did not start`);
  return { ...answer, stop: () => child.kill('SIGKILL') && once(child, 'exit') };
}

/** Real records of a standard run, one in a hundred failed. Their agents are at a port that nobody listens on. */
async function storeNodes(dataDir: string): Promise<void> {
  const { records } = await simulate({ nodes: 4, faults: [{ kind: 'slow-nic', node: 1, rail: 3, factor: 0.5 }] });
  const gone = createServer();
  await once(gone.listen(LOOPBACK), 'listening');
  const store = openStore(join(dataDir, 'gpugate.db'), true);
  store.transaction(() => {
    for (const number of range(STORED_NODES)) {
      store.agents.put({ name: `n${number}`, keyHash: '', host: LOOPBACK.host, port: gone.address().port });
      store.records.put(`n${number}`, records.get(number % 100 === 0 ? 'gpu0001' : 'gpu0002'));
    }
  });
  store.close();
  gone.close();
}

async function throughput(dataDir: string, tls): Promise<boolean> {
  const script = join(dataDir, 'nodes.lua');
  const servers = [await start('gpugate', { dataDir, tls }), await start('bare', { tls })];
  writeFileSync(
    script,
    `local requests, i = {}, 0
function init() for n = 1, ${STORED_NODES} do requests[n] = wrk.format(nil, "/v1/nodes/n" .. (n - 1) .. "/gate") end end
function request() i = i % ${STORED_NODES} + 1; return requests[i] end`,
  );
  async function rate({ url }) {
    const args = ['-t1', '-c32', '-d1s', '-s', script, '-H', `Authorization: Bearer ${servers[0].token}`, url];
    const { stdout } = await promisify(execFile)('wrk', args);
    assert.doesNotMatch(stdout, /Non-2xx|Socket errors/);
    return Number(/Requests\/sec: +(\S+)/.exec(stdout)[1]);
  }
  const turns = [];
  for (const _ of range(TURNS + 1)) turns.push([await rate(servers[0]), await rate(servers[1])]);
  await Promise.all(servers.map(({ stop }) => stop()));
  // The first turn warms both up.
  const shares = turns.slice(1).map(([ours, bare]) => ours / bare);
  const [ours, bare] = [0, 1].map((side) => median(turns.slice(1).map((turn) => turn[side])).toFixed(0));
  const spread = `${Math.min(...shares).toFixed(2)} to ${Math.max(...shares).toFixed(2)}`;
  console.log(
    `${tls ? 'https' : 'http'}: gate ${ours}/s, bare ${bare}/s, share ${median(shares).toFixed(2)} (${spread})`,
  );
  return median(shares) >= LEAST_SHARE;
}

/** The client shares the server's cores, as no real prolog does, so it skips what costs only itself: checking the certificate. */
const ask = (url: string, node: string, token: string, secureContext) =>
  new Promise<boolean>((resolve) => {
    const socket = connect({ ...LOOPBACK, port: Number(new URL(url).port), secureContext, rejectUnauthorized: false });
    socket.write(`GET /v1/nodes/${node}/gate HTTP/1.1\r\nHost: gate\r\nAuthorization: Bearer ${token}\r\n\r\n`);
    socket.once('data', (answer) => {
      resolve(/^HTTP\/1.1 200 .*\r\n\r\n(\w+\r\n)?allow\n/s.test(answer.toString()));
      socket.destroy();
    });
    socket.on('error', () => {}).on('close', () => resolve(false));
  });

async function bursts(dataDir: string): Promise<boolean> {
  const tls = await loopbackTlsOf(dataDir);
  const { stop, ...server } = { ...(await start('gpugate', { dataDir, tls })), caPem: tls.caPem };
  const agents = await start('agents', { dataDir, server });
  const call = createRestClient(server);

  let unanswered = 0;
  async function burst(during: string, ecdhCurve: string, url = server.url): Promise<void> {
    const secureContext = createSecureContext({ ecdhCurve, ca: [] });
    const startMs = performance.now();
    const timesMs = await Promise.all(
      range(BURST).map(async (number) => {
        const isAnswered = await ask(url, nodeName(1 + (number % RUN_NODES)), server.token, secureContext);
        return isAnswered ? performance.now() - startMs : Infinity;
      }),
    );
    const within = (limitMs: number) => `${timesMs.filter((ms) => ms <= limitMs).length} within ${limitMs} ms`;
    unanswered += timesMs.filter((ms) => ms === Infinity).length;
    console.log(
      `${ecdhCurve}, ${during}: of ${BURST}, ${within(PROLOG_MS)}, ${within(2000)}, the last after ${Math.max(...timesMs).toFixed(0)} ms`,
    );
  }

  await delay(10_000);
  const bare = await start('bare', { tls });
  for (const curve of CURVES) {
    await burst('bare node:https', curve, bare.url);
    await burst('no run', curve);
  }
  const { id } = await call('POST', '/v1/runs', runSchema, { nodes: nodeNumbers(scenario).map(nodeName) });
  for (const curve of CURVES) {
    await delay(3000);
    const { state, progress } = await call('GET', `/v1/runs/${id}`, runSchema);
    assert.equal(state, 'running');
    await burst(`a run of ${RUN_NODES} nodes, at ${progress?.stage}`, curve);
  }
  await Promise.all([stop(), agents.stop(), bare.stop()]);
  return unanswered === 0;
}

const [role, options] = process.argv.slice(2);
if (process.send) {
  process.on('disconnect', () => process.exit());
  process.send(await ROLES[role](JSON.parse(options)));
} else {
  const dir = mkdtempSync(join(tmpdir(), 'gpugate-bench-'));
  process.on('exit', () => rmSync(dir, { recursive: true, force: true }));
  const met = [];
  if (role !== 'bursts' && spawnSync('wrk').error) {
    console.error('Requests a second are not measured: install wrk.');
    met.push(false);
  } else if (role !== 'bursts') {
    const tls = await loopbackTlsOf(join(dir, 'stored'));
    await storeNodes(join(dir, 'stored'));
    met.push(await throughput(join(dir, 'stored'), undefined), await throughput(join(dir, 'stored'), tls));
  }
  if (role !== 'throughput') met.push(await bursts(join(dir, 'running')));
  process.exit(met.every(Boolean) ? 0 : 1);
}
