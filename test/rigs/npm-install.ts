// Installs gpugate outside the checkout, from its tarball and from a git URL of HEAD. Each install compiles SQLite.

import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { unique } from '../../shared/collections.ts';
import { VERSION } from '../../shared/version.ts';
import { writeHostRoot } from '../support/host-root.ts';
import { type Cases, runCases } from './cases.ts';

const folder = mkdtempSync(join(tmpdir(), 'gpugate-install-'));
// Those of `npm run`, which would tie the install to this checkout.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(npm_|GPUGATE_|INIT_CWD$)/.test(name)),
);
env.PATH = env.PATH.split(':')
  .filter((each) => !each.includes('node_modules'))
  .join(':');

function assertWorks(name: string, ...source: string[]) {
  const prefix = join(folder, name);
  execFileSync('npm', ['install', '--global', `--prefix=${prefix}`, '--no-audit', '--no-fund', ...source], {
    cwd: folder,
    env,
    stdio: 'inherit',
  });
  const gpugate = (args: string[], extra = {}) =>
    spawnSync(join(prefix, 'bin/gpugate'), args, { cwd: folder, env: { ...env, ...extra }, encoding: 'utf8' });

  const demo = gpugate(['demo', '--json']);
  assert.equal(demo.status, 1, demo.stderr);
  assert.deepEqual(unique(JSON.parse(demo.stdout).nodes.map(({ status }) => status)).sort(), [
    'fail',
    'inconclusive',
    'pass',
  ]);

  const node = writeHostRoot(join(prefix, 'node'));
  const probes = gpugate(['check', '--probes-only', ...node.flags], { PATH: `${node.env.PATH}:${env.PATH}` });
  assert.equal(probes.status, 0, probes.stdout + probes.stderr);
  // Only a worker that started, and loaded koffi, can find that a library is absent.
  writeFileSync(join(prefix, 'agent.yaml'), 'nccl: {library: absent.so}');
  const check = gpugate(['check', '--config', join(prefix, 'agent.yaml'), ...node.flags], {
    PATH: `${node.env.PATH}:${env.PATH}`,
  });
  assert.match(check.stdout, /absent\.so cannot be loaded/);

  const setup = gpugate(['setup', 'server', '--root', join(prefix, 'image')]);
  assert.equal(setup.status, 0, setup.stderr);
}

const CASES: Cases = {
  async 'from the tarball'() {
    execFileSync(process.execPath, [
      'scripts/run-ts.mjs',
      'scripts/package/main.ts',
      '--only=npm',
      `--output=${folder}`,
    ]);
    assertWorks('tarball', join(folder, `gpugate-${VERSION}.tgz`));
  },

  async 'from a git URL'() {
    assertWorks('git', '--install-links', `git+file://${process.cwd()}`);
  },
};

await runCases(CASES, async () => rmSync(folder, { recursive: true, force: true }));
