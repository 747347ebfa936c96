// The GPU rig's cases for `inspect` and `diagnose`: a real PyTorch job on four hosts, in which one rank goes wrong.

import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { askPort } from '../../agent/host/ports.ts';
import { unique } from '../../shared/collections.ts';
import { writeTool } from '../support/host-root.ts';
import { type Cases, until } from './cases.ts';
import { createRigSandbox, NODES } from './shared-gpu.ts';
import { createFabric } from './soft-verbs/hosts.ts';

const [STORE_PORT, FIRST_RAS_PORT] = [29_500, 29_510];
const pathOf = (program: string) => execFileSync('sh', ['-c', `command -v ${program}`], { encoding: 'utf8' }).trim();

/** The hosts share a GPU, so each one's nvidia-smi is made to list only its own rank. */
const ownProcessOnly = (pid: number) =>
  `'${pathOf('nvidia-smi')}' "$@" | '${pathOf('awk')}' '/<process_info>/ { held = ""; within = 1 } !within { print; next }
  { held = held $0 "\\n" } /<\\/process_info>/ { within = 0; if (held ~ /<pid>${pid}</) printf "%s", held }'`;

async function startJob(
  sandbox: ReturnType<typeof createRigSandbox>,
  fault: string,
  guilty: number,
  timeoutSeconds: number,
) {
  const createHost = createFabric(sandbox.dir);
  const hosts = NODES.map((node) => createHost(node, ['mlx5_0']));
  const [folder, cue] = [join(sandbox.dir, 'job'), join(sandbox.dir, 'cue')];
  const log = join(folder, 'job.log');
  mkdirSync(folder);
  writeFileSync(log, '');

  const ranks = hosts.map(({ launcher: [program, ...args], env }, rank) => {
    const command = [
      pathOf('python3'),
      resolve('test/rigs/faulty-job.py'),
      fault,
      String(guilty),
      String(timeoutSeconds),
    ];
    const child = spawn(program, [...args, ...command], {
      env: {
        ...process.env,
        ...env,
        ...{ RANK: `${rank}`, WORLD_SIZE: '4', MASTER_ADDR: '127.0.0.1', MASTER_PORT: `${STORE_PORT}`, CUE: cue },
        ...{ NCCL_DEBUG: 'INFO', NCCL_HOSTID: NODES[rank], NCCL_SOCKET_IFNAME: 'lo', NCCL_NET_GDR_LEVEL: 'LOC' },
        NCCL_IB_TIMEOUT: '15',
        NCCL_RAS_ADDR: `127.0.0.1:${FIRST_RAS_PORT + rank}`,
        TORCH_FR_DUMP_TEMP_FILE: join(folder, 'trace_'),
        TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC: '1000',
      },
    });
    for (const input of [child.stdout, child.stderr])
      createInterface({ input }).on('line', (line) => appendFileSync(log, `${rank}: ${line}\n`));
    writeTool(join(sandbox.dir, 'hosts', NODES[rank], 'bin'), 'nvidia-smi', ownProcessOnly(child.pid));
    return { child, ended: once(child, 'close') };
  });
  const server = await sandbox.startServer();
  const config = sandbox.write('agent.yaml', { test: { sharedGpu: true } });
  await Promise.all(
    NODES.map((node, at) => server.startAgent(node, ['--config', config], hosts[at].env, hosts[at].launcher)),
  );

  return {
    hosts,
    log,
    folder,
    trains: () =>
      until('it trains', () => readFileSync(log, 'utf8').includes('0: loss'), { seconds: 90, everyMs: 200 }),
    giveCue: () => writeFileSync(cue, ''),
    othersEnd: () =>
      until(
        'the others have ended',
        () => ranks.every(({ child }, rank) => rank === guilty || child.exitCode !== null || child.signalCode),
        { seconds: 100, everyMs: 200 },
      ),
    kill: () => Promise.all(ranks.map(({ child, ended }) => child.kill('SIGKILL') && ended)),

    async diagnose(...flags: string[]) {
      const beganAtMs = performance.now();
      const { code, stdout, stderr } = await server.cli('diagnose', 'n[1-4]', ...flags, '--json');
      assert.ok(stdout, stderr);
      const { outcome, suspects, notes } = JSON.parse(stdout);
      const seconds = (performance.now() - beganAtMs) / 1000;
      console.log(`  diagnose, in ${seconds.toFixed(1)} s: ${JSON.stringify({ outcome, suspects, notes })}`);
      assert.ok(seconds < 60);
      return [code, outcome, suspects.map(({ rank, host }) => `${rank} ${host}`)];
    },

    async inspect(path: string) {
      const { code, stdout } = await sandbox.run(['inspect', path, '--json']);
      const entries = JSON.parse(stdout);
      const outcomes = entries.map(({ format, summary }) => `${format} ${summary.outcome}`);
      console.log(`  inspect: ${unique(outcomes)}; ${JSON.stringify(entries[0].summary.suspects)}`);
      return [code, unique(entries.flatMap(({ summary }) => summary.suspects.map(({ rank }) => rank)))];
    },

    async saveRas(format: string) {
      const { value } = await askPort(
        { host: '127.0.0.1', port: FIRST_RAS_PORT },
        `SET FORMAT ${format}\nSTATUS\n`,
        15_000,
      );
      writeFileSync(join(folder, `ras.${format}`), value ?? '');
      return join(folder, `ras.${format}`);
    },
  };
}

function onJob(
  fault: string,
  guilty: number,
  timeoutSeconds: number,
  body: (job: Awaited<ReturnType<typeof startJob>>) => Promise<void>,
) {
  return async () => {
    const sandbox = createRigSandbox();
    const job = await startJob(sandbox, fault, guilty, timeoutSeconds);
    try {
      await job.trains();
      await body(job);
    } finally {
      await job.kill();
      if (process.env.RIG_KEEP) cpSync(job.folder, join(process.env.RIG_KEEP, fault), { recursive: true });
      await sandbox.close();
    }
  };
}

const hanging = (fault: string, guilty: number) =>
  onJob(fault, guilty, 40, async (job) => {
    job.giveCue();
    assert.deepEqual(await job.diagnose(), [3, 'hung', [`${guilty} ${NODES[guilty]}`]]);
    assert.doesNotMatch(readFileSync(job.log, 'utf8'), /Watchdog caught/, 'the job still hangs');
    for (const format of ['text', 'json'])
      assert.deepEqual(await job.inspect(await job.saveRas(format)), [3, [guilty]]);
    await job.othersEnd();
    for (const path of [job.log, job.folder]) assert.deepEqual(await job.inspect(path), [3, [guilty]]);
  });

const dying = (fault: string, guilty: number, code: number) =>
  onJob(fault, guilty, 10, async (job) => {
    if (fault === 'port-down') job.hosts[guilty].ports.mlx5_0.pullCable();
    job.giveCue();
    await job.othersEnd();
    await job.kill();
    for (const path of [job.log, job.folder]) assert.deepEqual(await job.inspect(path), [code, [guilty]]);
    assert.deepEqual((await job.diagnose('--log', job.log))[2], [`${guilty} ${NODES[guilty]}`]);
  });

export const JOB_CASES: Cases = {
  'jobs: a healthy one names nobody, while it runs and afterwards': onJob('none', -1, 20, async (job) => {
    assert.deepEqual(await job.diagnose(), [0, 'running', []]);
    await job.saveRas('json');
    job.giveCue();
    await job.othersEnd();
    assert.deepEqual(await job.inspect(job.log), [0, []]);
    assert.deepEqual(await job.diagnose('--log', job.log), [0, 'finished', []]);
  }),
  'jobs: a frozen rank is named while the job hangs, and from its output': hanging('frozen', 2),
  'jobs: so is one that never arrives': hanging('absent', 1),
  'jobs: a killed rank is named': dying('killed', 3, 3),
  'jobs: one that runs out of memory is named': dying('oom', 1, 3),
  'jobs: one whose port goes down is named': dying('port-down', 2, 1),
};
