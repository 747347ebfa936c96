// A fleet is set up by the released version, built from git's history, and then upgraded a part at a time. Needs curl.

import assert from 'node:assert/strict';
import { execFileSync, fork, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { buildSync } from 'esbuild';
import { installHooks } from '../support/hooks.ts';
import { writeTool } from '../support/host-root.ts';
import { type Cases, runCases, until } from './cases.ts';

const RELEASE = '580fa30';
const DAEMON = 'test/rigs/upgrade-daemon.ts';
// Inside the checkout, so that it finds today's packages.
const RELEASED = resolve('build/released');
const TODAY = resolve('.');

const FLEETS = {
  InfiniBand: {
    nodes: 12,
    faults: [
      { kind: 'slow-nic', node: 3, rail: 5, factor: 0.5 },
      { kind: 'missing-gpu', node: 6, rail: 2 },
      { kind: 'wrong-data', node: 7 },
      { kind: 'slow-uplink', leaf: 2, rail: 1, factor: 0.6 },
    ],
    expected: { gpu0003: 'fail', gpu0006: 'fail', gpu0007: 'fail' },
    heldUp: ['gpu0009', 'gpu0010', 'gpu0011', 'gpu0012'],
  },
  RoCE: {
    nodes: 6,
    fabric: 'roce',
    faults: [{ kind: 'port-down', node: 3, rail: 0 }],
    expected: { gpu0003: 'fail' },
    heldUp: [],
  },
};

if (spawnSync('git', ['cat-file', '-e', RELEASE]).status !== 0) {
  console.log(`Left out: this checkout's history lacks ${RELEASE}.`);
  process.exit(0);
}
rmSync(RELEASED, { recursive: true, force: true });
mkdirSync(RELEASED, { recursive: true });
execFileSync('git', ['archive', '--output', join(RELEASED, 'source.tar'), RELEASE, ':!test']);
execFileSync('tar', ['-xf', 'source.tar'], { cwd: RELEASED });
execFileSync(process.execPath, ['scripts/build.mjs'], { cwd: RELEASED });
cpSync(DAEMON, join(RELEASED, DAEMON));
const daemonOf = (version: string) => join(version, 'build/upgrade-daemon.mjs');
for (const version of [RELEASED, TODAY]) {
  const [entryPoints, outfile] = [[join(version, DAEMON)], daemonOf(version)];
  buildSync({ entryPoints, outfile, bundle: true, format: 'esm', platform: 'node', packages: 'external' });
}

async function upgrade({ expected, heldUp, ...fleet }) {
  const dataDir = mkdtempSync(join(tmpdir(), 'gpugate-upgrade-'));
  const scenario = { nodesPerLeaf: 4, seed: 7, noise: 0.01, ...fleet };
  const running = new Map();
  async function stop(role: string) {
    const child = running.get(role);
    if (!running.delete(role) || !child.connected) return;
    child.disconnect();
    await once(child, 'exit');
  }
  async function start(role: string, version: string, options) {
    await stop(role);
    const child = fork(daemonOf(version), [JSON.stringify({ role, dataDir, scenario, ...options })]);
    running.set(role, child);
    const [answer] = await Promise.race([once(child, 'message'), once(child, 'exit').then(() => [null])]);
    assert.ok(answer, `the ${role} did not start`);
    return answer;
  }

  try {
    const server = await start('server', RELEASED, { port: 0 });
    // Users' scripts were written for the released command.
    function cli(...args: string[]) {
      const env = { GPUGATE_URL: server.url, GPUGATE_TOKEN: server.token };
      const program = join(RELEASED, 'dist/gpugate.js');
      const { stdout, stderr } = spawnSync(process.execPath, [program, ...args, '--json'], { env, encoding: 'utf8' });
      assert.ok(stdout, stderr);
      return JSON.parse(stdout);
    }
    function assertStatuses(when: string, { nodes }) {
      console.log(`  ${when}`);
      assert.equal(nodes.length, scenario.nodes);
      for (const { name, status, accepted, reasons } of nodes) {
        const right = expected[name] ?? (heldUp.includes(name) ? 'inconclusive' : 'pass');
        assert.deepEqual([name, status, accepted], [name, right, right === 'pass'], `${name}: ${status}: ${reasons}`);
      }
    }
    function assertHooks(version: string, url: string) {
      for (const [node, code] of Object.entries({ gpu0001: 0, gpu0003: 1 })) {
        const dir = mkdtempSync(join(dataDir, 'hooks-'));
        const settings = { GPUGATE_URL: url, GPUGATE_AGENT_DIR: join(dataDir, 'agents', node) };
        const { prolog } = installHooks(dir, server.token, settings);
        cpSync(join(version, 'agent/deploy/slurm'), dir, { recursive: true });
        writeTool(join(dir, 'bin'), 'scontrol', `echo "$*" >>${dir}/asked; echo '   State=IDLE'`);
        const { status, stderr } = spawnSync(prolog, { env: { SLURMD_NODENAME: node }, encoding: 'utf8' });
        assert.equal(status, code, `${node}: ${stderr}`);
        assert.equal(/answer/.test(stderr), url !== server.url, stderr);
        if (code) assert.match(readFileSync(join(dir, 'asked'), 'utf8'), /State=DRAIN Reason=gpugate: /);
      }
    }
    async function assertWorks(when: string) {
      await until('every agent is heard', () => cli('status').nodes.every(({ silent }) => !silent), { everyMs: 500 });
      assertStatuses(when, cli('status'));
      assertStatuses(`${when}, after a run`, cli('run', '--all'));
      for (const version of [RELEASED, TODAY]) assertHooks(version, server.url);
      // The answers that the agents saved decide when the server's gate is not found.
      for (const version of [RELEASED, TODAY]) assertHooks(version, `${server.url}/gone`);
    }

    await start('agents', RELEASED, { server });
    assertStatuses('all as released', cli('run', '--all'));
    await start('server', TODAY, { port: Number(new URL(server.url).port) });
    await assertWorks("with today's server");
    await start('agents', TODAY, { server });
    await assertWorks("with today's agents too");
  } finally {
    await stop('server');
    await stop('agents');
    rmSync(dataDir, { recursive: true, force: true });
  }
}

const CASES: Cases = Object.fromEntries(
  Object.entries(FLEETS).map(([name, fleet]) => [
    `on ${name}, an upgrade changes no status, and the released agents, hooks and command go on working`,
    () => upgrade(fleet),
  ]),
);
await runCases(CASES, async () => rmSync(RELEASED, { recursive: true }));
