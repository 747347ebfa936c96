import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startWorkerProcess } from '../../../agent/host/worker-process.ts';
import { EVENTUALLY, manualClock } from '../../support/clock.ts';
import { isRunning, scratchDir } from '../../support/scratch.ts';

const OPEN = {
  type: 'open',
  cublasLibraries: [],
  memoryShare: 0.95,
  steadilyWrong: false,
  pciAddress: '0000:00:06.0',
  uuid: 'GPU-0',
  ncclLibrary: '/nowhere/libnccl.so.2',
  cpuList: '0',
};

// Stands in for the GPU: it gives its pid, and answers a benchmark with one row and then silence.
const STAND_IN = `
const say = (message) => console.log('\\x1egpugate ' + JSON.stringify(message));
require('readline').createInterface({ input: process.stdin }).on('line', (line) => {
  console.log('a library line');
  const row = { collective: 'reduce', sizeBytes: 4, timeUs: 1, p50Us: 1, p99Us: 1, wrongValues: 0 };
  say(JSON.parse(line).type === 'open' ? { type: 'end', ending: 'finished', text: String(process.pid) } : { type: 'row', row });
});`;

async function startStandIn() {
  const script = join(scratchDir(), 'worker.cjs');
  writeFileSync(script, STAND_IN);
  const clock = manualClock();
  const worker = startWorkerProcess(script, {}, clock);
  onTestFinished(() => worker.kill());
  const opened = await worker.request(OPEN, { deadlineMs: 1000 });
  return { worker, clock, opened, pid: Number(opened.text) };
}

test("a reply comes with the libraries' log, and leaves the worker warm", async () => {
  const { worker, opened } = await startStandIn();
  expect([opened.ending, opened.log, worker.isAlive()]).toEqual(['finished', 'a library line\n', true]);
});

test('a stopped worker ends at the deadline, and is gone by the reply', async () => {
  const { worker, clock, pid } = await startStandIn();
  process.kill(pid, 'SIGSTOP');
  const end = worker.request({ type: 'collectives' }, { deadlineMs: 1000 });
  clock.advance(1000);
  expect([(await end).ending, isRunning(pid), worker.isAlive()]).toEqual(['timeout', false, false]);
});

test('a row starts the deadline again, and a killed worker says how it ended', async () => {
  const { worker, clock, pid } = await startStandIn();
  const onRow = vi.fn();
  const end = worker.request({ type: 'collectives' }, { deadlineMs: 1000, onRow });
  clock.advance(900);
  await vi.waitUntil(() => onRow.mock.calls.length > 0, EVENTUALLY);
  clock.advance(900);
  process.kill(pid, 'SIGKILL');
  expect(await end).toMatchObject({ ending: 'died', text: 'the GPU worker was ended by SIGKILL' });
});

test('the real worker names a missing libnccl', async () => {
  const end = await startWorkerProcess('dist/gpu-worker.js', {}, manualClock()).request(OPEN, { deadlineMs: 1000 });
  expect(end).toMatchObject({
    ending: 'local-error',
    text: expect.stringMatching(/^\/nowhere\/libnccl.so.2 cannot be loaded.*nccl.library/),
  });
});

test('the real worker dies with its agent, even while stopped', async () => {
  const agentScript = `
    const worker = require('child_process').spawn(process.execPath, ['dist/gpu-worker.js', String(process.pid)], { detached: true });
    worker.stdin.write('{}\\n');
    worker.stdout.once('data', () => console.log(worker.pid));`;
  const agent = spawn(process.execPath, ['-e', agentScript]);
  const pid = Number((await once(agent.stdout, 'data'))[0]);
  process.kill(pid, 'SIGSTOP');
  expect(isRunning(pid)).toBe(true);
  agent.kill('SIGKILL');
  await vi.waitUntil(() => !isRunning(pid), EVENTUALLY);
});
