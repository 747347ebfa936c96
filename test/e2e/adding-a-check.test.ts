import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { writeHostRoot } from '../support/host-root.ts';
import { scratchDir } from '../support/scratch.ts';

test("the manual's example is a working check with one file and one row", () => {
  const cwd = scratchDir();
  for (const each of ['agent', 'cli', 'docs', 'scripts', 'server', 'shared', 'sim', 'package.json', 'tsconfig.json'])
    cpSync(each, join(cwd, each), { recursive: true });
  symlinkSync(resolve('node_modules'), join(cwd, 'node_modules'));
  const read = (file) => readFileSync(join(cwd, file), 'utf8');
  const node = (...args) => execFileSync(process.execPath, args, { cwd, encoding: 'utf8' });

  const [, file, source] = /Write `(\S+)`:\s+```ts\n([\s\S]+?)```/.exec(read('docs/adding-a-check.md'));
  const index = 'server/judge/checks/index.ts';
  writeFileSync(join(cwd, file), source);
  writeFileSync(
    join(cwd, index),
    `import { hostUptime } from './host-uptime.ts';\n${read(index).replace('  hostClock,\n', '$&  hostUptime,\n')}`,
  );
  node('node_modules/typescript/bin/tsc');
  node('scripts/build.mjs');
  node('scripts/run-ts.mjs', 'scripts/generate-docs.ts');
  expect(read('docs/checks.md')).toContain('| `host.uptime` | The node has been up for too long. | Reboot it. |');
  expect(read('docs/profile-keys.md')).toContain('`host.maxUptimeDays`');

  const { flags, env } = writeHostRoot(join(cwd, 'root'));
  function check(maxUptimeDays) {
    writeFileSync(join(cwd, 'p.json'), JSON.stringify({ name: 'p', host: { maxUptimeDays } }));
    const args = ['dist/gpugate.js', 'check', '--probes-only', '--json', '--profile', 'p.json', ...flags];
    const { status, stdout } = spawnSync(process.execPath, args, { cwd, env, encoding: 'utf8' });
    return [status, JSON.parse(stdout).findings];
  }
  expect(check(30)).toEqual([0, []]);
  expect(check(0.05)).toMatchObject([1, [{ code: 'host.uptime', severity: 'fail', observed: 0.06, expected: 0.05 }]]);
});
