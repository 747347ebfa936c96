// npm run bench -- scale [--nodes 100,1024]. A server in a process of its own, and simulated agents over real mutual-TLS gRPC.

import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once, setMaxListeners } from 'node:events';
import { mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as delay } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import pLimit from 'p-limit';
import { defaultAgentConfig } from '../../agent/config.ts';
import { runAgentDaemon } from '../../agent/daemon.ts';
import type { Host } from '../../agent/host/host.ts';
import { createClient } from '../../cli/client.ts';
import { table } from '../../cli/output/text.ts';
import { serverConfigSchema } from '../../server/config.ts';
import { keepHeapTight, startServer } from '../../server/server.ts';
import { range } from '../../shared/collections.ts';
import { createLog } from '../../shared/log.ts';
import { createTurns } from '../../shared/steps.ts';
import { KiB } from '../../shared/units.ts';
import { createSimFabric } from '../../sim/fabric.ts';
import { createSimHost } from '../../sim/host.ts';
import { type Machine, machineOf } from '../../sim/machine.ts';
import { MACHINES } from '../../sim/models.ts';
import { nodeName, nodeNumbers, scenarioSchema, topologyOf } from '../../sim/scenario.ts';

const LOOPBACK = { host: '127.0.0.1', port: 0 };
const MAX_GROWTH = 1.5;
const log = createLog('warn');

/** One node in twenty has a slow port. */
const scenarioOf = (nodes: number) =>
  scenarioSchema.parse({
    nodes,
    nodesPerLeaf: 32,
    seed: 7,
    noise: 0.01,
    dipRate: 0.01,
    faults: range(Math.floor(nodes / 20)).map((index) => ({
      kind: 'slow-nic',
      node: 20 * index + 7,
      rail: index % MACHINES.h800.rails,
      factor: 0.5,
    })),
  });

/** A thousand agents share one event loop here. Taking turns leaves it time to answer the server's keep-alives. */
const turn = createTurns();
function paced(host: Host): Host {
  const inTurn = (work) => (argument) => turn().then(() => work(argument));
  return { ...host, run: inTurn(host.run), files: { ...host.files, list: inTurn(host.files.list) } };
}

async function serve(dataDir: string, nodes: number) {
  keepHeapTight();
  const config = serverConfigSchema.parse({ live: { pollSeconds: 0 } });
  const server = await startServer({
    dataDir,
    listen: LOOPBACK,
    log,
    config,
    simulated: true,
    topology: topologyOf(scenarioOf(nodes)),
  });
  const stalls = monitorEventLoopDelay();
  process.send({ url: server.url, token: server.adminToken });
  await once(process, 'message');
  const before = process.cpuUsage();
  stalls.enable();
  await once(process, 'message');
  const { user, system } = process.cpuUsage(before);
  await server.close();
  const figures = {
    cpuMs: (user + system) / 1000,
    peakMiB: process.resourceUsage().maxRSS / 1024,
    stallMs: stalls.max / 1e6,
  };
  process.send(figures, () => process.exit(0));
}

async function measure(nodes: number) {
  const dir = mkdtempSync(join(tmpdir(), 'gpugate-bench-'));
  const scenario = scenarioOf(nodes);
  const server = fork(process.argv[1], ['--serve', dir, '--nodes', String(nodes)]);
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  try {
    const [access] = await once(server, 'message');
    const client = createClient(access);
    const joinToken = await client.createToken('join');
    const fabric = createSimFabric(scenario);
    const limit = pLimit(16);
    const shared = {
      config: defaultAgentConfig(),
      listen: LOOPBACK,
      serverUrl: access.url,
      readJoinToken: () => joinToken,
      log,
      signal: stop.signal,
    };
    const startAgent = (machine: Machine) =>
      new Promise<void>((onListed, reject) => {
        runAgentDaemon({
          ...shared,
          name: machine.name,
          host: paced(createSimHost(machine, fabric)),
          dataDir: join(dir, machine.name),
          onListed,
        }).catch(reject);
      });
    await Promise.all(nodeNumbers(scenario).map((number) => limit(() => startAgent(machineOf(scenario, number)))));

    server.send('start');
    const startMs = performance.now();
    let run = await client.startRun({ nodes: nodeNumbers(scenario).map(nodeName), plan: 'standard' });
    for (; run.state === 'running'; run = await client.run(run.id)) await delay(500);
    const seconds = (performance.now() - startMs) / 1000;
    server.send('stop');
    const [figures] = await once(server, 'message');

    const notPassed = run.nodes
      .filter(({ status }) => status !== 'pass')
      .map(({ name, status }) => `${name} ${status}`);
    assert.deepEqual(
      notPassed,
      scenario.faults.map(({ node }) => `${nodeName(node)} fail`),
      run.reasons.join('\n'),
    );
    return { nodes, seconds, ...figures, storedKiB: statSync(join(dir, 'gpugate.db')).size / KiB };
  } finally {
    stop.abort();
    server.kill();
    rmSync(dir, { recursive: true, force: true });
  }
}

const { values: flags } = parseArgs({
  options: { nodes: { type: 'string', default: '100,1024' }, serve: { type: 'string' } },
});
if (flags.serve) {
  await serve(flags.serve, Number(flags.nodes));
} else {
  const results = [];
  for (const nodes of flags.nodes.split(',')) results.push(await measure(Number(nodes)));
  const rows = results.map(({ nodes, seconds, cpuMs, peakMiB, storedKiB, stallMs }) =>
    [nodes, seconds, cpuMs / nodes, peakMiB, storedKiB / nodes, stallMs].map((value) => value.toFixed(0)),
  );
  console.log(
    table([
      ['SIMULATED NODES', 'RUN s', 'SERVER CPU ms/NODE', 'PEAK MiB', 'STORED KiB/NODE', 'LONGEST STALL ms'],
      ...rows,
    ]).join('\n'),
  );
  const [small, large] = [results[0], results.at(-1)];
  const growth = ['cpuMs', 'storedKiB'].map((key) => large[key] / large.nodes / (small[key] / small.nodes));
  console.log(
    `For each node, CPU time grows by a factor of ${growth[0].toFixed(2)}, and storage by ${growth[1].toFixed(2)}.`,
  );
  const met = large.peakMiB < 1024 && growth.every((factor) => factor <= MAX_GROWTH);
  console.log(met ? 'Every target is met.' : 'A target is missed.');
  process.exit(met ? 0 : 1);
}
