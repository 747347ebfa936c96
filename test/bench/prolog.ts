// npm run bench -- prolog. The prolog beside a bare curl, by turns; how soon a `deny` is known; and the prologs of 1,000
// nodes at once. Needs bash and curl.

import assert from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { z } from 'zod';
import { createRealHost } from '../../agent/host/real-host.ts';
import { range } from '../../shared/collections.ts';
import { createLog } from '../../shared/log.ts';
import { createRestClient } from '../../shared/rest-client.ts';
import { median } from '../../shared/stats.ts';
import { startSimFleet } from '../../sim/fleet.ts';
import { nodeName, scenarioSchema } from '../../sim/scenario.ts';
import { until } from '../rigs/cases.ts';
import { installHooks } from '../support/hooks.ts';
import { writeHostRoot, writeTool } from '../support/host-root.ts';
import { createSandbox } from '../support/processes.ts';
import { loopbackTlsOf } from './loopback-tls.ts';

const TURNS = 300;
const XIDS = 30;
const BURST_NODES = 1000;
const BURST_FAULTS = 10;
/** Of a bare curl's time, by GPUGATE_ASK. */
const MAX_RATIOS = { 'when-stale': 1 / 3, always: 1.5 };
const MAX_DENY_MS = 1000;

/** Timed by a shell, since starting a process from Node would add the same few milliseconds to both. */
const BY_TURNS = `
for ((i = 0; i < ${TURNS}; i++)); do
  a=$EPOCHREALTIME; "$@" >/dev/null || exit; b=$EPOCHREALTIME; "$PROLOG" || exit; c=$EPOCHREALTIME
  echo $a $b $c
done`;

/** Each waits for the end of the input, so that all start together. */
const AT_ONCE = `
exec 3<&0
for node; do { read -u 3; SLURMD_NODENAME=$node "$PROLOG" || echo $node; } & done
echo
wait`;

const firstLineOf = (path: string) => (existsSync(path) ? readFileSync(path, 'utf8').split('\n')[0] : '');

async function measure(scheme: 'http' | 'https'): Promise<boolean> {
  const sandbox = createSandbox();
  try {
    const { certificatePem, keyPem } = await loopbackTlsOf(join(sandbox.dir, 'server'));
    const tls = [
      '--tls-cert',
      sandbox.write('cert.pem', certificatePem),
      '--tls-key',
      sandbox.write('key.pem', keyPem),
    ];
    const server = await sandbox.startServer('127.0.0.1:0', ...(scheme === 'https' ? tls : []));
    const { flags, env } = writeHostRoot(join(sandbox.dir, 'root'));
    await server.startAgent('n1', flags, env);
    const hooks = installHooks(join(sandbox.dir, 'hooks'), server.token, {
      GPUGATE_URL: server.url,
      GPUGATE_AGENT_DIR: join(sandbox.dir, 'n1'),
      PATH: '/usr/bin:/bin',
    });
    await until('the server has confirmed an answer', () => firstLineOf(join(sandbox.dir, 'n1/confirmed')));

    const curl = ['curl', '-fsS', '--cacert', server.env.GPUGATE_CA, '-H', `Authorization: Bearer ${server.token}`];
    const met = Object.entries(MAX_RATIOS).map(([ask, maxRatio]) => {
      hooks.configure({ GPUGATE_ASK: ask });
      const { stdout, stderr, status } = spawnSync(
        'bash',
        ['--norc', '-c', BY_TURNS, 'bash', ...curl, `${server.url}/v1/nodes/n1/gate`],
        {
          encoding: 'utf8',
          env: { PATH: '/usr/bin:/bin', PROLOG: hooks.prolog, SLURMD_NODENAME: 'n1' },
        },
      );
      assert.deepEqual([status, stderr], [0, ''], 'every answer was current');
      const turns = stdout
        .trim()
        .split('\n')
        .map((line) => line.split(' ').map(Number));
      const [bareMs, prologMs] = [0, 1].map((at) => median(turns.map((times) => (times[at + 1] - times[at]) * 1000)));
      const ratio = prologMs / bareMs;
      console.log(
        `${scheme}, asking ${ask}: curl ${bareMs.toFixed(1)} ms, prolog ${prologMs.toFixed(1)} ms, ratio ${ratio.toFixed(2)} (medians of ${TURNS})`,
      );
      return ratio <= maxRatio;
    });
    if (scheme === 'http') met.push(await measureDenials(server, sandbox.dir));
    return met.every(Boolean);
  } finally {
    await sandbox.close();
  }
}

/**
 * Each Xid is on another GPU, and then waived, which opens the gate for the next. Ending a waiver makes a `deny` that
 * the agent can learn only from the server.
 */
async function measureDenials({ url, token }, dir: string): Promise<boolean> {
  const call = createRestClient({ url, token });
  const kernelLog = join(dir, 'root/dev/kmsg');
  const agentHas = (word: string) =>
    until(`the agent has ${word}`, () => firstLineOf(join(dir, 'n1/gate')).startsWith(word), { everyMs: 2 });
  const pushesMs: number[] = [];
  const gate = async () =>
    (await fetch(`${url}/v1/nodes/n1/gate`, { headers: { authorization: `Bearer ${token}` } })).text();
  const timesMs: number[] = [];
  for (const index of range(XIDS)) {
    const device = `0001:${(index + 16).toString(16)}:00`;
    assert.equal(await gate(), 'allow\n');
    // Spreads the events over the agent's reading interval.
    await delay(100 + index * 7);
    const startMs = performance.now();
    appendFileSync(kernelLog, `4,${index + 1},${6e9 + index},-;NVRM: Xid (PCI:${device}): 79, pid=0\n`);
    await until('the gate denies', async () => (await gate()).startsWith('deny'), { everyMs: 2 });
    timesMs.push(performance.now() - startMs);
    const expiresAt = new Date(Date.now() + 3_600_000).toISOString();
    const waiver = { nodes: 'n1', codes: ['kernel'], part: `${device}.0`, author: 'bench', reason: 'bench', expiresAt };
    const waive = () => call('POST', '/v1/waivers', z.object({ id: z.coerce.string() }), waiver);
    await agentHas('deny');
    const { id } = await waive();
    await agentHas('allow');
    const endedMs = performance.now();
    await call('DELETE', `/v1/waivers/${id}`, z.unknown());
    await agentHas('deny');
    pushesMs.push(performance.now() - endedMs);
    assert.equal(firstLineOf(join(dir, 'n1/confirmed')), '');
    await waive();
  }
  const spread = (all: number[]) =>
    `median ${median(all).toFixed(0)} ms, worst ${Math.max(...all).toFixed(0)} ms of ${XIDS}`;
  console.log(`From a fatal Xid to deny: ${spread(timesMs)}`);
  console.log(`From the server's deny to the agent's: ${spread(pushesMs)}`);
  return Math.max(...pushesMs) <= MAX_DENY_MS;
}

/** The server and an agent for each node are in this process, on simulated machines that keep this one's uptime. */
async function measureBurst(): Promise<boolean> {
  const { dir, close } = createSandbox();
  const { kernelTime } = createRealHost({ root: '/' });
  const kernelLogs = new Map();
  const fleet = await startSimFleet(scenarioSchema.parse({ nodes: BURST_NODES }), {
    dataDir: dir,
    log: createLog('silent'),
    wrapHost: (host, name) => ({
      ...host,
      kernelTime,
      followKernelLog(follower) {
        kernelLogs.set(name, follower);
        return () => {};
      },
    }),
  });
  try {
    const names = range(BURST_NODES).map((index) => nodeName(index + 1));
    const { prolog } = installHooks(join(dir, 'hooks'), fleet.adminToken, {
      GPUGATE_URL: fleet.url,
      GPUGATE_AGENT_DIR: `${dir}/agents/'$SLURMD_NODENAME'`,
    });
    const asked = join(dir, 'asked');
    appendFileSync(asked, '');
    writeTool(join(dir, 'hooks/bin'), 'curl', `printf . >>${asked}; exec /usr/bin/curl "$@"`);
    writeTool(join(dir, 'hooks/bin'), 'scontrol', 'echo " State=DRAIN"');
    const isConfirmed = (name: string) => firstLineOf(join(dir, 'agents', name, 'confirmed'));
    await until('every agent has an answer', () => names.every(isConfirmed), { seconds: 120, everyMs: 500 });
    // So that the first confirmations have lapsed, and only their renewals count.
    await delay(20_000);

    const shell = spawn('bash', ['--norc', '-c', AT_ONCE, 'bash', ...names], {
      env: { PATH: '/usr/bin:/bin', PROLOG: prolog },
    });
    await once(shell.stdout, 'data');
    const output = Promise.all([text(shell.stdout), text(shell.stderr)]);
    const faulty = names.filter((_, index) => index % (BURST_NODES / BURST_FAULTS) === 0);
    for (const name of faulty) kernelLogs.get(name).onLines('4,9,6000000000,-;NVRM: Xid (PCI:0000:15:00): 79, pid=0\n');
    await until('the server denies', () => faulty.every((name) => fleet.server.fleet.verdictOf(name).gate === 'deny'));
    const startMs = performance.now();
    shell.stdin.end();
    const [stdout, stderr] = await output;
    const seconds = (performance.now() - startMs) / 1000;
    assert.deepEqual(stdout.trim().split('\n').sort(), faulty, 'just the faulty nodes refuse the job');
    // A prolog logs whenever it decides without the server's word.
    const stale = stderr.split('\n').filter(Boolean).length;
    console.log(
      `${BURST_NODES} prologs at once, ${BURST_FAULTS} of them on nodes that had just failed: ${seconds.toFixed(1)} s, ` +
        `${readFileSync(asked).length} asked the server, ${BURST_NODES - stale} decided on a current answer`,
    );
    return stale === 0;
  } finally {
    await fleet.close();
    await close();
  }
}

const met = [await measure('https'), await measure('http'), await measureBurst()];
process.exitCode = met.every(Boolean) ? 0 : 1;
