// npm run rig -- gpu [PATH_TO_LIBNCCL [NCCL_TESTS_FOLDER]]. Needs one idle NVIDIA GPU, NCCL, cuBLAS and curl; with the folder, mpirun.
// The InfiniBand cases also need root, cc and libibverbs-dev.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { ranksOf } from '../../server/engine/kit/nccl/measure.ts';
import { COLLECTIVES } from '../../shared/collectives.ts';
import { BURN_IN_LOADS, MATRIX_FORMATS } from '../../shared/facts/gpu-tests.ts';
import { MiB } from '../../shared/units.ts';
import { type Cases, runCases, until, verdictsOf } from './cases.ts';
import { infinibandCases } from './gpu-infiniband.ts';
import { JOB_CASES } from './gpu-jobs.ts';
import { everyNode, NODES, startSharedGpuFleet } from './shared-gpu.ts';
import { openWorker } from './worker.ts';

const DEADLINE_SECONDS = 6;
const ncclLibrary = process.argv[2] ?? 'libnccl.so.2';
const { sandbox, server, agents, restartAgent, lease } = await startSharedGpuFleet(ncclLibrary);
const agentPids = new Set<number>();

function profile(nccl = {}) {
  const sizes = {
    node: { size: '16MiB' },
    rails: { size: '32MiB' },
    allNodes: { size: '4MiB', collectives: COLLECTIVES },
  };
  const timing = {
    deadlineSeconds: DEADLINE_SECONDS,
    iterations: 10,
    warmupIterations: 2,
    sweep: { from: '1KiB', factor: 4096 },
  };
  return sandbox.write('profile.json', {
    name: 'shared-gpu',
    gpus: { minCount: 1, matrixSeconds: 1 },
    rdma: { ports: 0 },
    nccl: { ...sizes, ...timing, ...nccl },
  });
}

async function run(nccl = {}, ...flags: string[]) {
  const { code, stdout, stderr } = await server.cli('run', 'n[1-4]', '--profile', profile(nccl), '--json', ...flags);
  assert.ok(stdout, stderr);
  const result = JSON.parse(stdout);
  const { attempts } = await server.get(`/v1/runs/${result.id}/attempts`);
  const verdicts = verdictsOf(result);
  assert.deepEqual(workers(), [], 'no worker is left after the run');
  return { code, result, attempts, verdicts };
}

const curl = (path: string) =>
  execFileSync('curl', ['-sSf', '-H', `Authorization: Bearer ${server.token}`, server.url + path]).toString();

/** The live workers of this rig's agents, each of which has its agent's pid as its argument. */
function workers() {
  for (const { pid } of agents.values()) agentPids.add(pid);
  return readdirSync('/proc').flatMap((pid) => {
    try {
      const [, script, agentPid] = readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0');
      if (!script.endsWith('gpu-worker.js') || !agentPids.has(Number(agentPid))) return [];
      const inPairs = readFileSync(`/proc/${pid}/environ`, 'utf8').includes('NCCL_ALGO=Ring');
      const sockets = readdirSync(`/proc/${pid}/fd`).filter((fd) =>
        readlinkSync(`/proc/${pid}/fd/${fd}`).startsWith('socket:'),
      );
      return [{ pid: Number(pid), agentPid: Number(agentPid), connected: inPairs && sockets.length > 24 }];
    } catch {
      return [];
    }
  });
}

/** Signals the node's worker each time that it has connected to a partner, up to `times`. */
async function sabotaged<T>(node: string, signal: NodeJS.Signals, times: number, work: () => Promise<T>) {
  const hit = new Set<number>();
  const timer = setInterval(() => {
    for (const { pid, agentPid, connected } of workers()) {
      if (!connected || agentPid !== agents.get(node)?.pid || hit.has(pid) || hit.size >= times) continue;
      hit.add(pid);
      process.kill(pid, signal);
    }
  }, 10);
  const result = await work().finally(() => clearInterval(timer));
  assert.ok(hit.size > 0, 'a worker was signalled');
  return result;
}

function assertEndedInTime(attempts, result: string, leastSeconds: number) {
  const durations = attempts.filter((each) => each.result === result).map(({ durationMs }) => durationMs / 1000);
  console.log(
    `  ${result} attempts took ${durations.join(', ')} s, with starting workers; the deadline is ${DEADLINE_SECONDS} s`,
  );
  assert.ok(durations.length > 0);
  assert.ok(durations.every((seconds) => seconds >= leastSeconds && seconds < DEADLINE_SECONDS + 5));
}

const CASES: Cases = {
  async 'four nodes pass pairwise and all-node NCCL, and curl returns each verdict'() {
    const { code, result, attempts, verdicts } = await run();
    assert.deepEqual([code, result.accepted, result.simulated, verdicts], [0, true, false, everyNode('pass')]);
    const pairs = attempts.filter(({ stage }) => stage === 'pairs');
    assert.ok(pairs.length >= NODES.length && pairs.every(({ figures }) => figures[0].busbwGBps > 0));
    const all = attempts.find(({ stage }) => stage === 'all-nodes');
    assert.deepEqual([all.nodes, [...new Set(all.figures.map((figure) => figure.collective))]], [NODES, COLLECTIVES]);
    const { facts } = await server.get(`/v1/runs/${result.id}/attempts/${all.id}`);
    assert.ok(facts.every(({ raw }) => raw.includes('via NET/Socket')));
    for (const node of NODES) {
      assert.equal(JSON.parse(curl(`/v1/nodes/${node}`)).status, 'pass');
      assert.equal(curl(`/v1/nodes/${node}/gate`), 'allow\n');
    }
  },

  async 'a worker killed once costs a retest, and nobody is blamed'() {
    const { attempts, verdicts } = await sabotaged('n2', 'SIGKILL', 1, run);
    assert.deepEqual(verdicts, everyNode('pass'));
    assertEndedInTime(attempts, 'interrupted', 0);
  },

  async 'a worker killed every time leaves its node inconclusive, and no other'() {
    const { code, verdicts } = await sabotaged('n2', 'SIGKILL', Infinity, run);
    assert.deepEqual([code, verdicts], [3, everyNode('pass', { n2: 'inconclusive nccl.worker' })]);
  },

  async 'a worker stopped every time ends at the deadline, and fails its node alone'() {
    const { code, attempts, verdicts } = await sabotaged('n2', 'SIGSTOP', Infinity, run);
    assert.deepEqual([code, verdicts], [1, everyNode('pass', { n2: 'fail nccl.hang' })]);
    assertEndedInTime(attempts, 'hang', DEADLINE_SECONDS);
    assert.match(curl('/v1/nodes/n2/gate'), /^deny nccl\.hang/);
  },

  async 'a corrupted buffer is caught in every collective, and fails its node alone'() {
    await restartAgent('n3', { corruptBuffer: true });
    const { code, verdicts } = await run();
    assert.deepEqual([code, verdicts], [1, everyNode('pass', { n3: 'fail nccl.wrong-data' })]);
    const held = await lease();
    for (const collective of COLLECTIVES) {
      const { trouble } = await held.collectives(['n3', 'n1', 'n2'], [{ collective, sizeBytes: MiB + 4 }], {
        iterations: 1,
      });
      console.log(`  ${collective}: ${trouble?.detail}`);
      assert.equal(trouble?.symptom, 'wrong-data');
    }
    await held.release();
    await restartAgent('n3');
  },

  async 'a worker that is steadily wrong fails its node alone'() {
    await restartAgent('n2', { steadilyWrong: true });
    const { code, verdicts } = await run({}, '--only', 'gpu.matrix');
    await restartAgent('n2');
    assert.equal(code, 1);
    assert.deepEqual(
      Object.keys(verdicts).filter((node) => verdicts[node].includes('gpu.wrong-data')),
      ['n2'],
    );
    assert.equal((await run({}, '--only', 'gpu.matrix')).verdicts.n2.includes('gpu.wrong-data'), false);
  },

  async 'where RDMA is required, the Socket transport on every node is one error, and passes none'() {
    const { code, result, verdicts } = await run({ transport: 'rdma' });
    assert.deepEqual([code, verdicts], [3, everyNode('inconclusive')]);
    assert.deepEqual(
      result.fabric.map(({ severity, code, nodes }) => [severity, code, nodes]),
      [['error', 'nccl.transport', NODES]],
    );
  },

  async 'a cancel leaves no worker, and a stopped worker dies with its agent'() {
    const start = async () => {
      const { stdout } = await server.cli(
        'run',
        'n[1-2]',
        '--profile',
        profile({ iterations: 1000, deadlineSeconds: 120, node: { size: '1KiB' } }),
        '--detach',
      );
      await until('a pair is connected', () => workers().filter(({ connected }) => connected).length === 2);
      return stdout.trim();
    };
    await server.cli('cancel', await start());
    assert.deepEqual(workers(), []);

    const id = await start();
    const own = () => workers().filter(({ agentPid }) => agentPid === agents.get('n1')?.pid);
    process.kill(own()[0].pid, 'SIGSTOP');
    await agents.get('n1')?.stop('SIGKILL');
    await until('its worker is gone', () => own().length === 0);
    await server.cli('cancel', id);
    await restartAgent('n1');
  },

  async 'a planted wrong value is caught in memory and in a chain of matrix products'() {
    const worker = await openWorker();
    const counts = [];
    for (const spoil of [false, true])
      for (const test of ['memory', 'matrix'])
        counts.push((await worker.test(test, { spoil, seconds: 1 })).wrongValues);
    await worker.close();
    console.log(`  wrong values: ${counts}`);
    assert.deepEqual(
      counts.map((count) => count > 0),
      [false, false, true, true],
    );
  },

  async 'in every format, two workers give one checksum, which the CPU confirms, and a steadily wrong one gives another'() {
    const products = [];
    for (const steadilyWrong of [false, false, true]) {
      const worker = await openWorker({ steadilyWrong });
      const results = [];
      for (const format of MATRIX_FORMATS) results.push(await worker.test('matrix', { format, seconds: 0 }));
      await worker.close();
      assert.ok(
        results.every(({ wrongValues }) => wrongValues === 0),
        'it agrees with itself',
      );
      products.push(results.flatMap((result) => result.products));
    }
    console.log(products);
    const [first, second, wrong] = products;
    assert.deepEqual(second, first);
    for (const [index, { checksum, offReference }] of first.entries())
      assert.deepEqual([offReference, wrong[index].offReference, wrong[index].checksum === checksum], [0, 1, false]);
  },

  async 'check runs every single-GPU benchmark and a short burn-in'() {
    const config = sandbox.write('check.yaml', { nccl: { library: ncclLibrary } });
    const { code, stdout, stderr } = await sandbox.run([
      'check',
      '--plan',
      'burn-in',
      '--duration',
      '30s',
      '--config',
      config,
    ]);
    console.log((stdout + stderr).replace(/^/gm, '  '));
    assert.equal(code, 0);
    for (const check of ['host.memory', 'gpu.pattern', 'gpu.copies', 'gpu.matrix', 'burn-in', 'load'])
      assert.match(stdout, new RegExp(`^${check} +(pass|warn)`, 'm'));
  },

  async 'the nodes burn in together under every load, and stop together'() {
    const held = await lease();
    for (const [turn, load] of BURN_IN_LOADS.entries()) {
      const { usable, trouble, errors, attempt } = await held.collectives(
        NODES.slice(0, 3),
        [{ collective: turn % 2 ? 'alltoall' : 'all_reduce', sizeBytes: MiB }],
        { load, loadSeconds: 3, iterations: 2, warmupIterations: 0 },
      );
      assert.deepEqual([usable, trouble, errors], [true, null, []]);
      const loads = attempt.results.map((result) => ranksOf(result)[0].load);
      console.log(`  ${load}: ${JSON.stringify(loads[0].figures)}`);
      for (const { wrongValues, products } of loads) assert.deepEqual([wrongValues, products], [0, loads[0].products]);
    }
    await held.release();
  },

  ...(process.argv[3] && {
    async 'the nccl-tests engine runs one node, pairs and all nodes under mpirun'() {
      const ncclTests = { directory: process.argv[3], launcher: 'mpirun', args: ['--oversubscribe'] };
      for (const node of NODES) await restartAgent(node, {}, { ncclTests });
      const few = { collectives: ['all_reduce', 'all_gather'], size: '4MiB' };
      const { result, attempts } = await run(
        { node: few, allNodes: few, deadlineSeconds: 60 },
        '--engine',
        'nccl-tests',
        '--only',
        'nccl.all-nodes',
      );
      const own = attempts.filter(({ kind }) => kind === 'nccl');
      for (const { id, nodes, result, detail, values } of own)
        console.log(`  ${id} ${nodes} ${result} ${detail ?? values.map(({ label, value }) => `${label}: ${value}`)}`);
      assert.deepEqual(
        [...new Set(own.map(({ nodes, result }) => `${nodes.length} ${result}`))],
        ['1 finished', '2 finished', '4 finished'],
      );
      const { facts } = await server.get(`/v1/runs/${result.id}/attempts/${own.at(-1).id}`);
      console.log(`  ${facts[0].value.launches[0].commandLine}`);
      assert.match(facts[0].raw, /^\$ mpirun .*all_reduce_perf/);
    },
  }),

  async 'check passes this machine, and names a missing libnccl'() {
    const check = (library: string) =>
      sandbox.run([
        'check',
        '--profile',
        'pcie-gpu',
        '--plan',
        'quick',
        '--config',
        sandbox.write('check.yaml', { nccl: { library } }),
      ]);
    const healthy = await check(ncclLibrary);
    console.log(healthy.stdout.replace(/^/gm, '  '));
    assert.equal(healthy.code, 0);
    const { code, stdout, stderr } = await check('/nowhere/libnccl.so.2');
    assert.equal(code, 3);
    assert.match(stdout, /libnccl\.so\.2 cannot be loaded/);
    assert.equal(stderr, '');
  },
};

await runCases({ ...CASES, ...infinibandCases(ncclLibrary), ...JOB_CASES }, sandbox.close);
