// The hooks and agents under a real Slurm, on four nodes in network namespaces. Each case goes on from the one before.
// Needs root, slurmctld, slurmd, slurm-client, munge, curl, shellcheck, iproute2, iperf3 and ping.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, mkdtempSync, readFileSync, rmSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { installHooks } from '../support/hooks.ts';
import { writeTool } from '../support/host-root.ts';
import { type Cases, runCases, until, verdictsOf } from './cases.ts';
import { startSlurm } from './slurm-cluster.ts';
import { startTcpFleet } from './tcp-fleet.ts';

const NODES = ['n1', 'n2', 'n3', 'n4'];
const ALL_PASS = Object.fromEntries(NODES.map((node) => [node, 'pass']));
const ALL_IDLE = Object.fromEntries(NODES.map((node) => [node, 'idle']));
const SAY_NODE = ['sh', '-c', 'echo $SLURMD_NODENAME'];

let slurm: Awaited<ReturnType<typeof startSlurm>>;
const fleet = await startTcpFleet(NODES, async (network, dir) => {
  const hooks = join(dir, 'hooks');
  // The health check runs only when a case wants it to, so that the prolog can be the first to meet a failed node.
  writeTool(
    hooks,
    'switch.sh',
    `[ -e ${dir}/checking ] || exit 0\n${hooks}/health-check.sh\necho >>${dir}/checked-$SLURMD_NODENAME`,
  );
  writeTool(hooks, 'prolog.sh', 'exit 0');
  slurm = await startSlurm(join(dir, 'slurm'), NODES, network, [
    `Prolog=${hooks}/prolog.sh`,
    'PrologFlags=Alloc',
    `HealthCheckProgram=${hooks}/switch.sh`,
    'HealthCheckInterval=2',
  ]);
  return { slurm: { enabled: true, conf: slurm.conf } };
});
const { dir, write } = fleet.sandbox;
const installed = installHooks(
  join(dir, 'hooks'),
  (await fleet.cli('token', 'create', '--role', 'read')).stdout.trim(),
  {
    GPUGATE_URL: fleet.url,
    // The nodes share one file system, so this leaves the quotes to name each one's own folder.
    GPUGATE_AGENT_DIR: `${dir}/'$SLURMD_NODENAME'`,
    SLURM_CONF: slurm.conf,
  },
);

const soon = (what: string, condition: () => unknown) => until(what, condition, { seconds: 90, everyMs: 200 });
const stateIs = (node: string, pattern: RegExp) =>
  soon(`${node} is ${pattern}`, async () => pattern.test((await slurm.states())[node]));
const statusIs = (node: string, status: string) =>
  soon(`${node} has status ${status}`, async () => (await fleet.nodeOf(node)).status === status);
const allIdle = () => Promise.all(NODES.map((node) => stateIs(node, /^idle$/)));
const update = (node: string, ...settings: string[]) =>
  slurm.asRoot('scontrol', 'update', `NodeName=${node}`, ...settings);

/** Until two more health checks have ended, so that one began after this call. */
async function checked(node: string) {
  const count = () => statSync(join(dir, `checked-${node}`), { throwIfNoEntry: false })?.size ?? 0;
  const before = count();
  await soon(`${node} was checked`, () => count() >= before + 2);
}

async function repair(node: string) {
  const { stdout, stderr } = await fleet.cli('repaired', node, '--note', 'reseated', '--wait', '--json');
  assert.ok(stdout, stderr);
  assert.deepEqual(verdictsOf(JSON.parse(stdout)), { [node]: 'pass' });
}

/** A job that runs until it is told to end. */
async function holdJob(node: string, ...flags: string[]) {
  const mark = join(mkdtempSync(join(dir, 'job-')), 'mark');
  chmodSync(dirname(mark), 0o777);
  const job = slurm.asUser(
    'srun',
    '-w',
    node,
    ...flags,
    'sh',
    '-c',
    `: >${mark}; while [ -e ${mark} ]; do sleep 0.1; done`,
  );
  await soon('the job has started', () => existsSync(mark));
  return async () => {
    rmSync(mark);
    assert.equal((await job).code, 0, 'the job ends by itself');
  };
}

const CASES: Cases = {
  async 'the hooks pass shellcheck'() {
    for (const name of ['common', 'prolog', 'health-check'])
      execFileSync('shellcheck', [`agent/deploy/slurm/${name}.sh`], { stdio: 'inherit' });
  },

  async 'a job runs on passing nodes'() {
    assert.deepEqual(verdictsOf(await fleet.ended(await fleet.startRun())), ALL_PASS);
    const { code, stdout } = await slurm.asUser('srun', '-N4', ...SAY_NODE);
    assert.deepEqual([code, stdout.split('\n').sort()], [0, NODES]);
    assert.doesNotMatch(slurm.logOf('n1'), /gpugate: /);
  },

  async 'a confirmed allow spares the query, but not for long once the agent or the server is frozen'() {
    const calls = write('curl-calls', '');
    writeTool(join(dir, 'hooks/bin'), 'curl', `printf . >>${calls}; exec /usr/bin/curl "$@"`);
    async function asks() {
      const before = statSync(calls).size;
      assert.equal((await slurm.asUser('srun', '-w', 'n1', ...SAY_NODE)).stdout, 'n1');
      return statSync(calls).size > before;
    }
    assert.equal(await asks(), false);
    installed.configure({ GPUGATE_ASK: 'always' });
    assert.equal(await asks(), true);
    installed.configure();

    for (const { pid } of [fleet.agents.get('n1'), fleet.server]) {
      process.kill(pid, 'SIGSTOP');
      try {
        await delay(15_000);
        assert.equal(await asks(), true);
      } finally {
        process.kill(pid, 'SIGCONT');
      }
      await soon('the prolog no longer asks', async () => !(await asks()));
    }
    rmSync(join(dir, 'hooks/bin/curl'));
  },

  async 'a failed node is drained with our reason, and its job runs elsewhere'() {
    await allIdle();
    fleet.logXid('n1', 79);
    await statusIs('n1', 'fail');
    const output = join(dir, 'job.out');
    await slurm.asRoot('sbatch', '-o', output, '--wrap', 'echo $SLURMD_NODENAME $SLURM_RESTART_COUNT');
    await soon('the job has run', () => existsSync(output) && readFileSync(output, 'utf8') !== '');
    assert.match(readFileSync(output, 'utf8'), /^n[234] 1\n$/);
    await stateIs('n1', /^drained:gpugate: kernel\.xid: 0000:1b:00\.0 logged Xid 79/);
  },

  async 'with the server stopped, healthy nodes take jobs, and failed ones do not, old or new'() {
    await fleet.server.stop('SIGKILL');
    try {
      await update('n1', 'State=UNDRAIN');
      fleet.logXid('n2', 48);
      await soon('the local gate has closed', () => readFileSync(join(dir, 'n2/gate'), 'utf8').startsWith('deny'));
      const jobs = await Promise.all(NODES.map((node) => slurm.asUser('srun', '-w', node, ...SAY_NODE)));
      assert.deepEqual(
        jobs.map(({ stdout }) => stdout),
        ['', '', 'n3', 'n4'],
      );
      await stateIs('n1', /^drained:gpugate: kernel\.xid/);
      await stateIs('n2', /^drained:gpugate: kernel: NVRM: Xid .* 48/);
    } finally {
      await fleet.startServer();
    }
    await statusIs('n2', 'fail');
  },

  async 'a passing retest undrains a node, and nothing less does'() {
    write('checking', '');
    await checked('n1');
    assert.match((await slurm.states()).n1, /^drained:gpugate: /);
    for (const node of ['n1', 'n2']) await repair(node);
    await allIdle();
    assert.equal((await slurm.asUser('srun', '-w', 'n1', ...SAY_NODE)).stdout, 'n1');
  },

  async "the health check drains a failed node before any job, and leaves an administrator's drain alone"() {
    await update('n4', 'State=DRAIN', 'Reason=bad fan');
    for (const node of ['n3', 'n4']) fleet.logXid(node, 119);
    await stateIs('n3', /^drained:gpugate: kernel\.xid/);
    await statusIs('n4', 'fail');
    await checked('n4');
    assert.equal((await slurm.states()).n4, 'drained:bad fan');
    for (const node of ['n3', 'n4']) await repair(node);
    await stateIs('n3', /^idle$/);
    await checked('n4');
    assert.equal((await slurm.states()).n4, 'drained:bad fan');
    await update('n4', 'State=UNDRAIN');
  },

  async 'a rolling run tests every node, across a restart, and kills no job'() {
    await allIdle();
    const endJob = await holdJob('n2');
    const { stdout: id } = await fleet.cli('run', '--all', '--rolling', '--max-out', '2', '--detach');
    await stateIs('n1', /^drained:gpugate rolling run/);
    await stateIs('n2', /^draining:gpugate rolling run/);
    await fleet.server.stop('SIGKILL');
    await fleet.startServer();
    assert.equal((await slurm.asUser('srun', ...SAY_NODE)).stdout, 'n3');
    assert.deepEqual((await fleet.runOf(id.trim())).rolling.batches, []);
    await endJob();

    await soon('the run has ended', async () => {
      assert.ok(Object.values(await slurm.states()).filter((state) => state.startsWith('drain')).length <= 2);
      return (await fleet.runOf(id.trim())).state !== 'running';
    });
    const run = await fleet.runOf(id.trim());
    assert.deepEqual([verdictsOf(run), run.accepted, run.rolling.batches.length], [ALL_PASS, true, 2]);
    assert.deepEqual(await slurm.states(), ALL_IDLE);
  },

  async 'cancelling a rolling run returns every node that it took'() {
    const endJob = await holdJob('n2');
    const { id } = await fleet.startRun({ rolling: { maxOut: 4 } });
    for (const node of NODES) await stateIs(node, /^drain/);
    assert.equal((await fleet.cli('cancel', id)).code, 0);
    assert.deepEqual(await slurm.states(), { ...ALL_IDLE, n2: 'mixed' });
    await endJob();
  },

  async 'a job that died leads to a suspect, a retest, a drain, a repair and the return of the node'() {
    await allIdle();
    for (const end of ['host', 'switch']) fleet.network.setEnd('n3', end, { mbps: 10 });
    const output = join(dir, 'dead job.out');
    const task = '[ $SLURMD_NODENAME != n3 ] || kill -9 $$; sleep 60';
    const submitted = await slurm.asRoot(
      'sbatch',
      '--parsable',
      '-N4',
      '-o',
      output,
      '--wrap',
      `srun -l -K sh -c '${task}'`,
    );
    const id = submitted.stdout;
    await soon('the job has died', async () =>
      /JobState=(FAILED|CANCELLED)/.test((await slurm.asRoot('scontrol', 'show', 'job', id)).stdout),
    );
    process.env.SLURM_CONF = slurm.conf;
    async function diagnose(...flags: string[]) {
      const { code, stdout, stderr } = await fleet.cli('diagnose', '--job', id, '--json', ...flags);
      assert.ok(stdout, stderr);
      return { code, ...JSON.parse(stdout) };
    }

    console.log((await fleet.cli('diagnose', '--job', id)).stdout.replace(/^/gm, '  '));
    const { code, outcome, hostlist, suspects } = await diagnose();
    assert.deepEqual([code, outcome, hostlist], [3, 'died', 'n[1-4]']);
    assert.deepEqual(
      suspects.map(({ host, status, timesSuspected }) => [host, status, timesSuspected]),
      [['n3', 'pass', 1]],
    );
    assert.equal(await fleet.gateOf('n3'), 'allow\n', 'a suspicion fails no node');

    const retested = await diagnose('--retest');
    assert.deepEqual([retested.code, verdictsOf(retested.retest)], [1, { n3: 'fail tcp.bandwidth' }]);
    await stateIs('n3', /^drained:gpugate: tcp\.bandwidth/);
    for (const end of ['host', 'switch']) fleet.network.setEnd('n3', end);
    await repair('n3');
    await allIdle();
    assert.equal((await slurm.asUser('srun', '-w', 'n3', ...SAY_NODE)).stdout, 'n3');
  },

  async 'a quarantine drains a node that passes, and its release gives it back'() {
    assert.equal((await fleet.cli('quarantine', 'n1', '--reason', 'a smell of smoke')).code, 0);
    await stateIs('n1', /^drained:gpugate: quarantined: a smell of smoke/);
    assert.equal((await fleet.nodeOf('n1')).status, 'pass');
    assert.equal((await fleet.cli('quarantine', 'n1', '--release')).code, 0);
    await allIdle();
  },

  async "a job pre-empts a benchmark, server or no server, and gpugate's own job does not"() {
    await allIdle();
    const started = await fleet.startRun();
    // Frozen, so that it would outlast the job's start.
    await until('n2 is in a transfer', () =>
      fleet.toolsOn('n2').some(({ pid, args }) => args.includes('-J') && process.kill(pid, 'SIGSTOP')),
    );
    const own = await slurm.asRoot('srun', '-w', 'n2', '--job-name=gpugate-nccl-tests', ...SAY_NODE);
    assert.deepEqual([own.stdout, fleet.toolsOn('n2').length > 0], ['n2', true]);

    process.kill(fleet.server.pid, 'SIGSTOP');
    const endJob = await holdJob('n2', '--job-name=gpugate-nccl-tests');
    const left = fleet.toolsOn('n2');
    process.kill(fleet.server.pid, 'SIGCONT');
    assert.deepEqual(left, []);

    assert.deepEqual(verdictsOf(await fleet.ended(started)), { ...ALL_PASS, n2: 'inconclusive agent.busy' });
    assert.equal((await fleet.nodeOf('n2')).status, 'pass');
    await endJob();
  },
};

await runCases(CASES, fleet.sandbox.close);
