// npm run rig -- storage. Real fio on three agents, each with a FUSE mount of its own. Needs root, fio, cc and libfuse3-dev.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { median } from '../../shared/stats.ts';
import { createSandbox } from '../support/processes.ts';
import { processesOf, runCases, until, verdictsOf } from './cases.ts';
import { isolate } from './network.ts';

const NODES = ['n1', 'n2', 'n3'];
const HEALTHY = '200';
const MAX_DIFFERENCE = 0.05;

isolate();
execFileSync('ip', ['link', 'set', 'lo', 'up']);
const sandbox = createSandbox();
const at = (...parts: string[]) => join(sandbox.dir, ...parts);
execFileSync('cc', ['-O2', 'test/rigs/faulty-fs.c', '-I/usr/include/fuse3', '-lfuse3', '-o', at('faulty-fs')]);
const server = await sandbox.startServer();
const agents = new Map();
const setMode = (node: string, mode: string) => writeFileSync(at(`${node}-files.mode`), mode);
const leftOn = (node: string) => readdirSync(at(`${node}-files`)).filter((name) => name !== 'results.txt');
// fio reads a colon as the end of a folder's name.
const mountOf = (node: string) => at(`${node} scratch:1`);

async function startAgent(node: string, folder = mountOf(node), env = {}) {
  await agents.get(node)?.stop();
  const flags = ['--host-root', at(`${node}-root`), '--storage', `scratch=${folder}`];
  agents.set(node, await server.startAgent(node, flags, env));
}

for (const node of NODES) {
  for (const folder of [at(`${node}-root`), at(`${node}-files`), mountOf(node)]) mkdirSync(folder);
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=256M', 'tmpfs', at(`${node}-files`)]);
  writeFileSync(at(`${node}-files`, 'results.txt'), "someone's own");
  setMode(node, HEALTHY);
  execFileSync(at('faulty-fs'), [at(`${node}-files`), mountOf(node)], { stdio: 'ignore' });
}
await Promise.all(NODES.map((node) => startAgent(node)));

function profileWith(limits = {}) {
  const scratch = { minReadGBps: 0.1, minWriteGBps: 0.1, size: '64MiB', jobs: 2, seconds: 1, ...limits };
  return sandbox.write('profile.json', { name: 'disks', gpus: { count: 0 }, rdma: { ports: 0 }, storage: { scratch } });
}

async function run(limits = {}, nodes = 'n[1-3]') {
  const { stdout, stderr } = await server.cli('run', nodes, '--profile', profileWith(limits), '--json');
  assert.ok(stdout, stderr);
  const result = JSON.parse(stdout);
  return { result, verdicts: Object.values(verdictsOf(result)) };
}

function assertNothingIsLeft() {
  assert.deepEqual([processesOf(/^fio$/), NODES.flatMap(leftOn)], [[], []]);
  for (const node of NODES) assert.deepEqual(readdirSync(mountOf(node)), ['results.txt']);
}

/** Our figures of reads and writes over fio's own, from its summary of the same command lines. */
async function ratiosOn(folder: string, limits: object): Promise<number[]> {
  const { result } = await run({ minReadGBps: undefined, minWriteGBps: undefined, ...limits }, 'n1');
  const path = `/v1/runs/${result.id}/attempts`;
  const { id } = (await server.get(path)).attempts.find(({ stage }) => stage === 'storage');
  const { facts, values } = await server.get(`${path}/${id}`);
  const own = join(folder, 'by-hand');
  mkdirSync(own);
  const ratios = [...facts[0].raw.matchAll(/^\$ fio (.*--time_based.*) --directory=/gm)].map(([, line], index) => {
    const args = [...line.split(' '), '--group_reporting'];
    const [job] = JSON.parse(execFileSync('fio', args, { cwd: own, encoding: 'utf8' })).jobs;
    const GBps = (job.read.bw_bytes + job.write.bw_bytes) / 1e9;
    console.log(`  ${values[index].label}: ${values[index].value} GB/s, and by hand ${GBps.toFixed(4)}`);
    return values[index].value / GBps;
  });
  rmSync(own, { recursive: true });
  assert.equal(ratios.length, 2);
  return ratios;
}

async function startWriting(node: string) {
  const { stdout } = await server.cli('run', node, '--profile', profileWith({ seconds: 30 }), '--detach');
  await until('fio is writing', () => processesOf(/^fio$/).some(({ args }) => args.includes('--runtime=30')));
  await until('its files are open', () => readdirSync(at(`${node}-files`, `gpugate-test-${node}`)).length === 2);
  return stdout.trim();
}

await runCases(
  {
    async 'healthy folders pass alone and together, on every figure'() {
      const { result, verdicts } = await run({
        minReadIops: 100,
        minWriteIops: 100,
        maxLatencyUs: 1e6,
        minTotalReadGBps: 0.3,
      });
      assert.deepEqual([result.accepted, verdicts], [true, ['pass', 'pass', 'pass']]);
      const { measures, groupFigures } = await server.get(`/v1/runs/${result.id}/report?format=json`);
      console.log(measures.map(({ title, values, unit }) => `  ${title}: ${values.n1['']} ${unit}`).join('\n'));
      assert.equal(measures.length, 5);
      for (const { reached } of groupFigures)
        assert.ok(reached.worst > 0.3 && reached.worst < 0.61, `${reached.worst} GB/s`);
      assertNothingIsLeft();
    },

    async "the figures are within 5% of fio's own"() {
      for (const ratio of await ratiosOn(mountOf('n1'), { seconds: 3 }))
        assert.ok(Math.abs(ratio - 1) <= MAX_DIFFERENCE, `${ratio}`);
    },

    async 'a throttled folder and a corrupting one fail their own nodes, until they are mended'() {
      setMode('n2', '50');
      setMode('n3', 'corrupt');
      assert.deepEqual((await run()).verdicts, ['pass', 'fail storage.bandwidth', 'fail storage.wrong-data']);
      assertNothingIsLeft();
      for (const node of NODES) setMode(node, HEALTHY);
      assert.deepEqual((await run()).verdicts, ['pass', 'pass', 'pass']);
    },

    async 'a full folder is an error, and one that refuses direct I/O says so'() {
      execFileSync('fallocate', ['-l', '200M', at('n2-files', 'big')]);
      setMode('n3', 'buffered');
      const { result, verdicts } = await run();
      rmSync(at('n2-files', 'big'));
      setMode('n3', HEALTHY);
      assert.deepEqual(verdicts, ['pass', 'inconclusive storage.untested', 'pass']);
      assert.match(result.nodes[1].reason, /has 0.05 GiB free, and the test needs 0.08/);
      assert.ok(result.nodes[2].findings.some(({ code }) => code === 'storage.buffered'));
      assertNothingIsLeft();
    },

    async 'a folder that is not mounted passes nobody on the disk beneath'() {
      mkdirSync(at('bare'));
      await startAgent('n3', at('bare'));
      const { result, verdicts } = await run();
      await startAgent('n3');
      assert.deepEqual(verdicts, ['pass', 'pass', 'inconclusive storage.untested']);
      assert.match(result.nodes[2].reason, /and on most nodes on fuse.*is it mounted/);
    },

    async 'without fio, the error says what to install'() {
      mkdirSync(at('bin'));
      for (const tool of ['rm', 'df', 'mkdir']) execFileSync('ln', ['-s', `/bin/${tool}`, at('bin', tool)]);
      await startAgent('n3', mountOf('n3'), { PATH: at('bin') });
      const { result } = await run({}, 'n3');
      await startAgent('n3');
      assert.match(result.nodes[0].reason, /storage.untested: fio was not found: install the package fio/);
      assertNothingIsLeft();
    },

    async 'a killed agent takes fio with it, and removes its folder at the next start'() {
      const id = await startWriting('n1');
      await agents.get('n1').stop('SIGKILL');
      await until('fio is gone', () => processesOf(/^fio$/).length === 0);
      await server.cli('cancel', id);
      assert.deepEqual(leftOn('n1'), ['gpugate-test-n1']);
      await startAgent('n1');
      await until('the folder is gone', () => leftOn('n1').length === 0);
      assertNothingIsLeft();
    },

    async 'a hung mount holds up neither the agent nor a cancel, and is tidied once it answers'() {
      const id = await startWriting('n1');
      setMode('n1', 'hang');
      assert.equal((await server.cli('run', 'n1', '--profile', profileWith(), '--dry-run')).code, 0);
      // The mount stays hung until this has returned.
      assert.equal((await server.cli('cancel', id)).code, 0);
      assert.equal((await server.get(`/v1/runs/${id}`)).state, 'cancelled');
      setMode('n1', HEALTHY);
      await until('fio and its folder are gone', () => processesOf(/^fio$/).length + leftOn('n1').length === 0);
      assert.deepEqual((await run({}, 'n1')).verdicts, ['pass']);
    },

    ...(process.argv[2] && {
      async 'on a real disk, the figures are printed beside those of fio'() {
        await startAgent('n1', process.argv[2]);
        const ratios = [];
        for (let turn = 0; turn < 5; turn++)
          ratios.push(await ratiosOn(process.argv[2], { size: '1GiB', jobs: 8, seconds: 3 }));
        const [write, read] = [0, 1].map((index) => median(ratios.map((both) => both[index])).toFixed(3));
        console.log(`  median ratios: writes ${write}, reads ${read}`);
      },
    }),
  },
  async () => {
    for (const node of NODES) execFileSync('umount', ['-l', mountOf(node), at(`${node}-files`)]);
    await sandbox.close();
  },
);
