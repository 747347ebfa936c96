import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { createOutstanding } from '../../../agent/host/outstanding.ts';
import { createRealHost } from '../../../agent/host/real-host.ts';
import { EVENTUALLY, manualClock } from '../../support/clock.ts';
import { isRunning, scratchDir } from '../../support/scratch.ts';

function setUp() {
  const root = scratchDir();
  const clock = manualClock();
  const host = createRealHost({ root, clock });
  return { root, clock, host, sh: (script) => host.run({ program: 'sh', args: ['-c', script], deadlineMs: 1000 }) };
}

describe('commands', () => {
  test('give their output and exit code', async () => {
    expect(await setUp().sh('echo out; echo err >&2; exit 4')).toEqual({
      value: { exitCode: 4, stdout: 'out\n', stderr: 'err\n' },
    });
  });

  test('a missing tool is named', async () => {
    const { error } = await setUp().host.run({ program: 'no-such-tool', args: [], deadlineMs: 1000 });
    expect(error).toEqual({ cause: 'missing', message: 'no-such-tool was not found' });
  });

  test('at the deadline the whole process group is killed', async () => {
    const { root, clock, sh } = setUp();
    const file = join(root, 'pid');
    const result = sh(`sleep 1000 & echo $! > ${file}.new; mv ${file}.new ${file}; wait`);
    await vi.waitUntil(() => existsSync(file), EVENTUALLY);
    const grandchild = Number(readFileSync(file, 'utf8'));
    expect(isRunning(grandchild)).toBe(true);
    clock.advance(1000);
    expect((await result).error).toMatchObject({ cause: 'timeout', stuckMs: 1000 });
    await vi.waitUntil(() => !isRunning(grandchild), EVENTUALLY);
  });

  test('endless output is cut off', async () => {
    expect((await setUp().sh('yes')).error.message).toBe('sh printed more than 16 MiB');
  });

  test('a token in the environment does not reach a tool', async () => {
    vi.stubEnv('GPUGATE_TOKEN', 'secret');
    expect((await setUp().sh('env')).value.stdout).not.toContain('secret');
    vi.unstubAllEnvs();
  });
});

test('a call that cannot be killed is remembered, and no second one starts', async () => {
  const clock = manualClock();
  const call = createOutstanding(clock);
  const start = vi.fn(() => ({ result: new Promise(() => {}) }));
  const both = Promise.all([call('tool', 40_000, start), call('tool', 40_000, start)]);
  clock.advance(40_000);
  expect((await both).map(({ error }) => error.stuckMs)).toEqual([40_000, 40_000]);
  clock.advance(90_000);
  expect((await call('tool', 40_000, start)).error.stuckMs).toBe(130_000);
  expect(start).toHaveBeenCalledTimes(1);
});

test('timeouts count as one stuck spell only while they follow each other', async () => {
  const clock = manualClock();
  const call = createOutstanding(clock);
  async function timeOutAfter(pauseMs) {
    clock.advance(pauseMs);
    let stop;
    const result = new Promise((resolve) => {
      stop = resolve;
    });
    const answer = call('tool', 40_000, () => ({ result, stop }));
    clock.advance(40_000);
    await result.finally();
    return (await answer).error.stuckMs;
  }
  expect([await timeOutAfter(0), await timeOutAfter(60_000), await timeOutAfter(3_600_000)]).toEqual([
    40_000, 140_000, 40_000,
  ]);
});

describe('files', () => {
  test('are found under the host root, and no path leaves it', async () => {
    const { root, host } = setUp();
    mkdirSync(join(root, 'sys/real'), { recursive: true });
    writeFileSync(join(root, 'sys/real/state'), 'up');
    symlinkSync('real', join(root, 'sys/link'));
    expect((await host.files.read('/sys/link/state')).value.toString()).toBe('up');
    expect(await host.files.list('/sys')).toEqual({ value: ['link', 'real'] });
    expect(await host.files.resolve('/sys/link')).toEqual({ value: '/sys/real' });
    expect((await host.files.read('/../../../etc/passwd')).error.cause).toBe('missing');
    expect((await host.files.read('/sys')).error.cause).toBe('unreadable');
  });

  test('a pipe with no writer does not block', async () => {
    const { root, host } = setUp();
    execFileSync('mkfifo', [join(root, 'pipe')]);
    expect((await host.files.read('/pipe')).value).toHaveLength(0);
  });
});

test('the lock has one holder for each host root', async () => {
  const { root, host } = setUp();
  const unlock = await host.lock();
  expect(await createRealHost({ root: `${root}/.` }).lock()).toBeNull();
  const elsewhere = await setUp().host.lock();
  await Promise.all([unlock(), elsewhere()]);
  const again = await createRealHost({ root }).lock();
  expect(again).not.toBeNull();
  await again();
});
