// npm run bench -- scale [--nodes 512,4096] [--in-process]. The server, the simulated agents and a
// client that asks the gate each have a process. All but the gate's thread and that client run at the lowest priority, as
// if on other cores.

import assert from 'node:assert/strict';
import { execFile, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, statSync } from 'node:fs';
import { Agent, get } from 'node:http';
import { setPriority, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { parseArgs, promisify } from 'node:util';
import { createClient } from '../../cli/client.ts';
import { table } from '../../cli/output/text.ts';
import { keepHeapTight, startServer } from '../../server/server.ts';
import { openStore } from '../../server/store/store.ts';
import { range } from '../../shared/collections.ts';
import { createLog } from '../../shared/log.ts';
import { KiB } from '../../shared/units.ts';
import { createSimAgents, LOOPBACK } from '../../sim/agents.ts';
import { nodeName, nodeNumbers, topologyOf } from '../../sim/scenario.ts';
import { lifelike, scenarioOf } from './scale-fleet.ts';
import { diallerOver, serveAgents } from './scale-in-process.ts';

const TARGETS = { cpuMs: 50, peakMiB: 1024, waitMs: 50 };
const LOWEST_PRIORITY = 19;
const AGENTS_FLAGS = ['--max-old-space-size=12288'];
const UPLOAD_NODES = 16_384;
const log = createLog('error');

const { values: flags } = parseArgs({
  options: {
    nodes: { type: 'string', default: '512,4096' },
    'in-process': { type: 'boolean', default: false },
    role: { type: 'string' },
    dir: { type: 'string' },
  },
});

/** Lists every node as joined, and gives the server's way to call them. */
function startInProcessAgents() {
  const store = openStore(join(flags.dir, 'gpugate.db'), true);
  store.transaction(() => {
    for (const name of nodeNumbers(scenarioOf(Number(flags.nodes))).map(nodeName))
      store.agents.put({ name, keyHash: name, host: LOOPBACK.host, port: 1 });
  });
  store.close();
  const options = { serialization: 'advanced', execArgv: AGENTS_FLAGS };
  const child = fork(process.argv[1], ['--role', 'inProcessAgents', '--nodes', flags.nodes], options);
  child.once('exit', () => process.exit(1));
  return diallerOver(child);
}

/** Each role answers a message with its figures since the last. */
const ROLES = {
  async server() {
    keepHeapTight();
    const server = await startServer({
      dataDir: flags.dir,
      listen: LOOPBACK,
      log,
      simulated: true,
      dial: flags['in-process'] ? startInProcessAgents() : undefined,
      topology: topologyOf(scenarioOf(Number(flags.nodes))),
    });
    // On Linux that is this thread's, and those that it starts from now on.
    setPriority(LOWEST_PRIORITY);
    let before = process.cpuUsage();
    process.on('message', () => {
      const { user, system } = process.cpuUsage(before);
      before = process.cpuUsage();
      process.send({ cpuMs: (user + system) / 1000, peakMiB: process.resourceUsage().maxRSS / 1024 });
    });
    process.send({ url: server.url, token: server.adminToken });
  },

  async asker() {
    const [{ url, token }] = await once(process, 'message');
    const options = { agent: new Agent({ keepAlive: true }), headers: { authorization: `Bearer ${token}` } };
    let waitMs = 0;
    process.on('message', () => {
      process.send({ waitMs });
      waitMs = 0;
    });
    for (process.send({}); ; await delay(10)) {
      const startMs = performance.now();
      const [response] = await once(get(`${url}/v1/nodes/gpu0001/gate`, options), 'response');
      assert.equal(response.statusCode, 200);
      await once(response.resume(), 'end');
      waitMs = Math.max(waitMs, performance.now() - startMs);
    }
  },

  async agents() {
    setPriority(LOWEST_PRIORITY);
    const [server] = await once(process, 'message');
    const options = { server, dataDir: flags.dir, log, wrapHost: lifelike };
    await createSimAgents(scenarioOf(Number(flags.nodes)), options).startAll();
    process.send({});
  },

  inProcessAgents() {
    setPriority(LOWEST_PRIORITY);
    serveAgents(scenarioOf(Number(flags.nodes)));
  },
};

const ask = async (child, message = {}) => child.send(message) && (await once(child, 'message'))[0];

async function measure(nodes: number) {
  const dir = mkdtempSync(join(tmpdir(), 'gpugate-bench-'));
  const scenario = scenarioOf(nodes);
  const shared = ['--dir', dir, '--nodes', `${nodes}`];
  if (flags['in-process']) shared.push('--in-process');
  const roles = ['server', 'asker', ...(flags['in-process'] ? [] : ['agents'])];
  const children = roles.map((role) =>
    fork(process.argv[1], ['--role', role, ...shared], { execArgv: role === 'agents' ? AGENTS_FLAGS : [] }),
  );
  const [server, asker, agents] = children;
  try {
    const [access] = await once(server, 'message');
    const client = createClient(access);
    await ask(asker, access);
    if (agents) await ask(agents, access);

    const rows = [];
    async function during(task: string, work) {
      await Promise.all([ask(server), ask(asker)]);
      const startMs = performance.now();
      const result = await work();
      const seconds = (performance.now() - startMs) / 1000;
      const [{ cpuMs, peakMiB }, { waitMs }] = await Promise.all([ask(server), ask(asker)]);
      rows.push({ nodes, task, seconds, cpuMs: cpuMs / nodes, peakMiB, waitMs });
      console.error(JSON.stringify(rows.at(-1)));
      return result;
    }
    async function call(method: string, path: string, body?) {
      const headers = { authorization: `Bearer ${access.token}`, 'content-type': 'application/json' };
      const response = await fetch(access.url + path, { method, headers, body });
      await response.arrayBuffer();
      assert.equal(response.status, 200, path);
    }

    const run = await during('a run', async () => {
      const { id } = await client.startRun({ nodes: nodeNumbers(scenario).map(nodeName), plan: 'standard' });
      // In process, the run shares REST's thread, and may hold it for longer than the client waits.
      const whileAlive = (error) =>
        flags['in-process'] && server.connected ? { state: 'running' } : Promise.reject(error);
      while ((await client.run(id).catch(whileAlive)).state === 'running') await delay(1000);
      return client.run(id);
    });
    const failed = run.nodes.flatMap(({ name, status }) => (status === 'fail' ? name : []));
    assert.deepEqual(
      failed,
      scenario.faults.map(({ node }) => nodeName(node)),
      run.reasons.join('\n'),
    );
    const undecided = run.nodes.filter(({ accepted }) => !accepted).length - failed.length;
    const storedKiB = statSync(join(dir, 'gpugate.db')).size / KiB / nodes;
    console.log(
      `${nodes} nodes: ${failed.length} failed, ${undecided} inconclusive, ${storedKiB.toFixed(0)} KiB stored for each`,
    );

    await during('a report', () => call('GET', `/v1/runs/${run.id}/report?format=html`));
    const backup = [
      process.execPath,
      'dist/gpugate.js',
      'backup',
      '--data-dir',
      dir,
      '--output',
      join(dir, 'backup.tgz'),
    ];
    await during('a backup', () => promisify(execFile)('nice', [`-${LOWEST_PRIORITY}`, ...backup]));
    const places = range(8 * UPLOAD_NODES).map((index) => ({
      node: nodeName((index >> 3) + 1),
      rail: index % 8,
      leaf: `leaf${index >> 8}-${index % 8}`,
    }));
    await during('an upload', () => call('POST', '/v1/topology', JSON.stringify({ places })));
    return rows;
  } finally {
    for (const child of children.reverse()) {
      child.kill();
      await once(child, 'exit');
    }
    rmSync(dir, { recursive: true, force: true });
  }
}

if (flags.role) {
  process.on('SIGTERM', () => process.exit()).on('disconnect', () => process.exit());
  await ROLES[flags.role]();
} else {
  const rows = [];
  for (const nodes of flags.nodes.split(',')) rows.push(...(await measure(Number(nodes))));
  const head = ['SIMULATED NODES', 'DURING', 's', 'SERVER CPU ms/NODE', 'PEAK MiB SO FAR', "GATE'S LONGEST WAIT ms"];
  const cells = rows.map((row) => Object.values(row).map((value) => value.toFixed?.(0) ?? value));
  console.log(table([head, ...cells]).join('\n'));
  const run = rows.findLast(({ task }) => task === 'a run');
  const worst = { ...run, waitMs: Math.max(...rows.map(({ waitMs }) => waitMs)) };
  const missed = Object.keys(TARGETS).filter((key) => worst[key] > TARGETS[key]);
  console.log(missed.length === 0 ? 'Every target is met.' : `Missed: ${missed.join(', ')}.`);
  process.exit(Number(missed.length > 0));
}
