// npm run bench -- prolog. The prolog beside a bare curl, by turns, and the time from a fatal Xid to `deny`. Needs bash and curl.

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { appendFileSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { z } from 'zod';
import { range } from '../../shared/collections.ts';
import { createRestClient } from '../../shared/rest-client.ts';
import { median } from '../../shared/stats.ts';
import { until } from '../rigs/cases.ts';
import { installHooks } from '../support/hooks.ts';
import { writeHostRoot } from '../support/host-root.ts';
import { createSandbox } from '../support/processes.ts';
import { loopbackTlsOf } from './loopback-tls.ts';

const TURNS = 300;
const XIDS = 30;
const MAX_RATIO = 1.5;

/** Timed by a shell, since starting a process from Node would add the same few milliseconds to both. */
const BY_TURNS = `
for ((i = 0; i < ${TURNS}; i++)); do
  a=$EPOCHREALTIME; "$@" >/dev/null || exit; b=$EPOCHREALTIME; "$PROLOG" || exit; c=$EPOCHREALTIME
  echo $a $b $c
done`;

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
    await until('the agent has saved an answer', () => existsSync(join(sandbox.dir, 'n1/gate')));

    const curl = ['curl', '-fsS', '--cacert', server.env.GPUGATE_CA, '-H', `Authorization: Bearer ${server.token}`];
    const { stdout, stderr, status } = spawnSync(
      'bash',
      ['--norc', '-c', BY_TURNS, 'bash', ...curl, `${server.url}/v1/nodes/n1/gate`],
      {
        encoding: 'utf8',
        env: { PATH: '/usr/bin:/bin', PROLOG: hooks.prolog, SLURMD_NODENAME: 'n1' },
      },
    );
    assert.deepEqual([status, stderr], [0, ''], 'every answer came from the server');
    const turns = stdout
      .trim()
      .split('\n')
      .map((line) => line.split(' ').map(Number));
    const [bareMs, prologMs] = [0, 1].map((at) => median(turns.map((times) => (times[at + 1] - times[at]) * 1000)));
    const ratio = prologMs / bareMs;
    console.log(
      `${scheme}: curl ${bareMs.toFixed(1)} ms, prolog ${prologMs.toFixed(1)} ms, ratio ${ratio.toFixed(2)} (medians of ${TURNS})`,
    );
    if (scheme === 'http') await measureXids(server, join(sandbox.dir, 'root/dev/kmsg'));
    return ratio <= MAX_RATIO;
  } finally {
    await sandbox.close();
  }
}

/** Each on another GPU, and then waived, which opens the gate for the next. */
async function measureXids({ url, token }, kernelLog: string): Promise<void> {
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
    await createRestClient({ url, token })('POST', '/v1/waivers', z.unknown(), waiver);
  }
  console.log(
    `From a fatal Xid to deny: median ${median(timesMs).toFixed(0)} ms, worst ${Math.max(...timesMs).toFixed(0)} ms of ${XIDS}`,
  );
}

const met = [await measure('https'), await measure('http')];
process.exitCode = met.every(Boolean) ? 0 : 1;
