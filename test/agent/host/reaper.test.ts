import { spawn } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { expect, onTestFinished, test, vi } from 'vitest';
import { EVENTUALLY } from '../../support/clock.ts';
import { createSandbox } from '../../support/processes.ts';
import { isRunning } from '../../support/scratch.ts';

/** More than a pipe holds, so it ends only once the parent is past starting the tool, and has told its reaper. */
const AWAIT_PARENT = 'head -c 2000000 /dev/zero';

test('a tool, and what it started, end when gpugate is killed', async () => {
  const { dir, start, close } = createSandbox();
  onTestFinished(close);
  const file = join(dir, 'pids');
  mkdirSync(join(dir, 'bin'));
  const script = `${AWAIT_PARENT}; trap '' TERM HUP PIPE; sleep 100 & echo $$ $! > ${file}.$$; mv ${file}.$$ ${file}; wait`;
  writeFileSync(join(dir, 'bin/nvidia-smi'), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  const check = start(['check', '--probes-only', '--host-root', dir], { PATH: `${dir}/bin:${process.env.PATH}` });
  await vi.waitUntil(() => existsSync(file), EVENTUALLY);
  const pids = readFileSync(file, 'utf8').split(' ').map(Number);
  expect(pids.map(isRunning)).toEqual([true, true]);
  await check.stop('SIGKILL');
  await vi.waitUntil(() => !pids.some(isRunning), EVENTUALLY);
});

test('a launcher is first asked to end what it started elsewhere', async () => {
  const { dir, close } = createSandbox();
  onTestFinished(close);
  const at = (name) => join(dir, name);
  const script = `${AWAIT_PARENT}; trap 'touch ${at('asked')}' TERM; echo $$ > ${at('new')}; mv ${at('new')} ${at('pid')}; sleep 100 & wait; wait`;
  const command = { program: 'sh', args: ['-c', script], deadlineMs: 60_000, graceMs: 1000 };
  await build({
    stdin: {
      contents: `import { createCommandRunner } from './agent/host/commands.ts';
        import { systemClock } from './shared/clock.ts';
        createCommandRunner(systemClock)(${JSON.stringify(command)});`,
      resolveDir: process.cwd(),
    },
    bundle: true,
    platform: 'node',
    outfile: at('agent.cjs'),
  });
  const agent = spawn(process.execPath, [at('agent.cjs')], { stdio: 'ignore' });
  onTestFinished(() => void agent.kill('SIGKILL'));
  await vi.waitUntil(() => existsSync(at('pid')), EVENTUALLY);
  agent.kill('SIGKILL');
  await vi.waitUntil(() => !isRunning(Number(readFileSync(at('pid'), 'utf8'))), EVENTUALLY);
  expect(existsSync(at('asked'))).toBe(true);
});
