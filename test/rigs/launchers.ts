// The nccl-tests engine under real srun and mpirun, across network namespaces. The GPUs and the test program are stand-ins.
// Needs root, iproute2, Slurm, munge, Open MPI with its headers, and gcc.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { range, unique } from '../../shared/collections.ts';
import { createRestClient } from '../../shared/rest-client.ts';
import { runSchema } from '../../shared/verdict.ts';
import { writeHostRoot, writeTool } from '../support/host-root.ts';
import { createSandbox } from '../support/processes.ts';
import type { Cases } from './cases.ts';
import { processesOf, runCases, until, verdictsOf } from './cases.ts';
import { attemptsOf } from './link-attempts.ts';
import { createNetwork, HEAD_ADDRESS, isolate } from './network.ts';
import { startSlurm } from './slurm-cluster.ts';

const NODES = ['n1', 'n2', 'n3'];
const OPEN_MPI = {
  OMPI_MCA_pml: 'ob1',
  OMPI_MCA_btl: 'tcp,self',
  OMPI_MCA_btl_tcp_if_include: 'eth0',
  OMPI_MCA_mpi_yield_when_idle: '1',
};

isolate();
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));
const network = createNetwork(NODES);
const sandbox = createSandbox();
const { dir, write } = sandbox;
const slurm = await startSlurm(join(dir, 'slurm'), NODES, network, []);
const server = await sandbox.startServer(`${HEAD_ADDRESS}:0`);
const call = createRestClient({ ...server, caPem: readFileSync(server.env.GPUGATE_CA, 'utf8') });

for (const [folder, ...flags] of [['mpi'], ['alone', '-DALONE']]) {
  mkdirSync(join(dir, folder));
  execFileSync('mpicc', [...flags, '-o', join(dir, folder, 'all_reduce_perf'), 'test/rigs/stand-in-nccl-test.c']);
}
// In place of ssh.
writeTool(
  dir,
  'enter',
  `node=$1; shift; mkdir -p /run/mpi-$node; exec ip netns exec $node unshare -u sh -c "hostname $node; TMPDIR=/run/mpi-$node; $*"`,
);
write('hosts', `127.0.0.1 localhost\n${NODES.map((node) => `${network.addressOf(node)} ${node}\n`).join('')}`);
execFileSync('mount', ['-n', '--bind', join(dir, 'hosts'), '/etc/hosts']);

const LAUNCHERS = {
  srun: { launcher: 'srun', partition: 'all', reservation: 'acceptance', mpi: 'pmix' },
  mpirun: {
    launcher: 'mpirun',
    args: ['--mca', 'plm_rsh_agent', join(dir, 'enter'), '--mca', 'oob_tcp_if_include', 'eth0'],
  },
};
const reservation = ['reservationname=acceptance', 'starttime=now', 'duration=60', 'nodes=ALL', 'users=root'];
assert.equal((await slurm.asRoot('scontrol', 'create', 'reservation', ...reservation)).code, 0);

const twoGpus = range(6).map((index) => ({ kind: 'missing-gpu', node: 1, rail: index + 2 }));
const roots = NODES.map((node) => writeHostRoot(join(dir, `root-${node}`), twoGpus));
let agents = [];

async function useLauncher(launcher: keyof typeof LAUNCHERS, folder = 'mpi') {
  await Promise.all(agents.map((agent) => agent.stop()));
  const config = write('agent.yaml', {
    nccl: { env: OPEN_MPI },
    ncclTests: { directory: join(dir, folder), ...LAUNCHERS[launcher] },
  });
  agents = await Promise.all(
    NODES.map((node, index) => {
      const env = { PATH: `${roots[index].env.PATH}:${process.env.PATH}`, SLURM_CONF: slurm.conf };
      const flags = ['--listen', `${network.addressOf(node)}:0`, '--config', config, ...roots[index].flags];
      // The stand-in tools hide the real `ip`.
      rmSync(join(roots[index].env.PATH, 'ip'), { force: true });
      return server.startAgent(node, flags, env, [
        ...network.launcherOf(node),
        'unshare',
        '-u',
        'sh',
        '-c',
        `hostname ${node}; exec "$@"`,
        'sh',
      ]);
    }),
  );
}

const small = { collectives: ['all_reduce'], size: '4KiB' };
const profile = write('profile.json', {
  name: 'launchers',
  gpus: { count: 2 },
  rdma: { ports: 0 },
  nccl: { node: small, allNodes: small, rails: { size: '4KiB' } },
});
const startRun = (hostlist: string, only: string, flag: string) =>
  server.cli('run', hostlist, '--profile', profile, '--engine', 'nccl-tests', '--only', only, flag);

async function run(hostlist: string, only: string) {
  const { stdout, stderr } = await startRun(hostlist, only, '--json');
  assert.ok(stdout, stderr);
  const result = runSchema.parse(JSON.parse(stdout));
  verdictsOf(result);
  return { result, attempts: await attemptsOf(call, result.id, 'nccl') };
}

async function assertLaunches(launcher: keyof typeof LAUNCHERS, commandLine: RegExp) {
  await useLauncher(launcher);
  const { result, attempts } = await run(NODES.join(), 'nccl.all-nodes');
  assert.deepEqual(unique(attempts.map(({ nodes, result }) => `${nodes.length} ${result}`)), [
    '1 finished',
    '2 finished',
    '3 finished',
  ]);
  for (const { unmeasured } of result.nodes)
    assert.deepEqual(
      unmeasured.map(({ check }) => check),
      ['gpu.pattern', 'gpu.copies', 'gpu.matrix'],
    );
  const [{ value }] = (await call('GET', `/v1/runs/${result.id}/attempts/${attempts.at(-1).id}`, z.any())).facts;
  const [launch] = value.launches;
  console.log(`    ${launch.commandLine}`);
  assert.deepEqual([launch.runs[0].ranks, launch.runs[0].hosts.sort()], [6, NODES]);
  assert.match(launch.commandLine, commandLine);
}

const standIns = () => processesOf(/all_reduce_perf$/);

const CASES: Cases = {
  'srun launches one node, pairs and all nodes': () =>
    assertLaunches(
      'srun',
      /^srun .*--partition=all --reservation=acceptance --mpi=pmix .*--nodes=3 --ntasks-per-node=2/,
    ),

  async 'a cancel ends the Slurm job and its ranks'() {
    writeFileSync('/run/stand-in-hangs', '');
    const id = (await startRun('n1', 'nccl.node', '--detach')).stdout.trim();
    await until('the ranks run', () => standIns().length === 2, { seconds: 60, everyMs: 100 });
    await server.cli('cancel', id);
    await until(
      'the job is gone',
      async () => standIns().length === 0 && (await slurm.asRoot('squeue', '-h')).stdout === '',
      { seconds: 60, everyMs: 200 },
    );
    rmSync('/run/stand-in-hangs');
  },

  'mpirun launches one node, pairs and all nodes': () =>
    assertLaunches('mpirun', /^mpirun .* -np 6 -H n1:2,n2:2,n3:2 env .*all_reduce_perf -b 1024 -e 4096/),

  async 'a build without MPI proves nothing, and fails nobody'() {
    await useLauncher('mpirun', 'alone');
    const [node] = (await run('n1', 'nccl.node')).result.nodes;
    assert.equal(node.status, 'inconclusive');
    assert.match(node.reason, /each process ran a test of its own/);
  },
};

await runCases(CASES, sandbox.close);
