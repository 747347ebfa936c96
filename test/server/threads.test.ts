import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { get, Server } from 'node:http';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { slackMsFor } from '../../server/fleet/channel.ts';
import { createDialler } from '../../server/fleet/remote-agent.ts';
import { openStore } from '../../server/store/store.ts';
import { fleetOf, pairGate } from '../support/fleet.ts';

const ALL = 'gpu[0001-0004]';
const SLOW = { nodes: 4, faults: [{ kind: 'slow-nic', node: 2, rail: 1, factor: 0.5 }] };

/** Asks from another process, while this thread, which is the server's main one, does nothing else. */
const askWhileBlocked = ({ url, adminToken }, node) =>
  execFileSync(
    process.execPath,
    [
      '-e',
      'fetch(process.argv[1], { headers: { authorization: process.argv[2] } }).then((r) => r.text()).then(console.log)',
      `${url}/v1/nodes/${node}/gate`,
      `Bearer ${adminToken}`,
    ],
    { encoding: 'utf8', timeout: 20_000 },
  ).trim();

function threadsStarted() {
  const threads = [];
  const note = (thread) => threads.push(thread);
  process.on('worker', note);
  onTestFinished(() => void process.off('worker', note));
  return threads;
}

test('the gate gives the latest answer while the main thread is held up', async () => {
  const fleet = await fleetOf({ nodes: 2, faults: [{ kind: 'missing-gpu', node: 2, rail: 1 }] });
  expect(askWhileBlocked(fleet, 'gpu0002')).toBe('allow');
  await fleet.run({ nodes: 'gpu[0001-0002]', plan: 'quick', profile: 'h800-sxm', only: ['gpu.count'] });
  expect(askWhileBlocked(fleet, 'gpu0002')).toMatch(/^deny gpu.count/);
  expect(askWhileBlocked(fleet, 'stranger')).toBe('allow');
});

test("the main thread's own socket serves only the gate's thread", async () => {
  const listen = vi.spyOn(Server.prototype, 'listen');
  await fleetOf({ nodes: 1 });
  const socketPath = listen.mock.calls.map(([{ path }]) => path).find((path) => path?.startsWith('\0gpugate-'));
  const headers = { 'gpugate-client': 'guess 192.0.2.1' };
  const [error] = await once(get({ socketPath, path: '/healthz', headers }), 'error');
  expect(error.code).toBe('ECONNRESET');
});

test('[long] a run whose thread is lost goes on from what it stored, and reaches the same verdicts', async () => {
  const { wrapHost, whenHolding, open } = pairGate();
  const { call, ended, get: read } = await fleetOf(SLOW, { runThreads: true, wrapHost });
  const threads = threadsStarted();
  const { id } = (await call('POST', '/v1/runs', { nodes: ALL })).body;
  await whenHolding(4);
  await threads[0].terminate();
  open();
  const run = await ended(id);
  expect([run.reasons, threads.length]).toEqual([['1 node failed: gpu0002'], 2]);
  const { attempts } = await read(`/v1/runs/${id}/attempts?stage=loopback`);
  expect(attempts).toHaveLength(4);
});

test('[long] a run that keeps losing its thread is given up, and changes no verdict', async () => {
  const { run } = await fleetOf(SLOW, { runThreads: true });
  const end = (thread) => thread.terminate();
  process.on('worker', end);
  onTestFinished(() => void process.off('worker', end));
  const { state, reasons, nodes } = await run({ nodes: ALL });
  expect([state, reasons[0]]).toEqual(['cancelled', "internal error: the run's thread was lost: it was ended"]);
  expect(nodes.map(({ status }) => status)).toEqual(Array(4).fill('untested'));
});

test('[long] small runs share a thread, which ends with them, and a cancel reaches only its own run', async () => {
  const { wrapHost, whenHolding, open } = pairGate();
  const { call, ended } = await fleetOf({ nodes: 4 }, { runThreads: true, wrapHost });
  const threads = threadsStarted();
  const start = async (nodes) => (await call('POST', '/v1/runs', { nodes })).body.id;
  const [first, second] = [await start('gpu[0001-0002]'), await start('gpu[0003-0004]')];
  await whenHolding(32);
  const exited = once(threads[0], 'exit');
  expect((await call('POST', `/v1/runs/${first}/cancel`)).body.state).toBe('cancelled');
  open();
  expect([(await ended(second)).reasons, threads.length]).toEqual([[], 1]);
  await exited;
});

test.each([
  [16, 'unreachable'],
  [4096, 'gpu0001'],
])('in a run of %i nodes, a call that spans a minute of our own work gives %s', async (nodes, expected) => {
  const { dataDir } = await fleetOf({ nodes: 1 });
  const [caPem, pem] = ['ca.pem', 'grpc-client.pem'].map((name) => readFileSync(join(dataDir, name), 'utf8'));
  const store = openStore(join(dataDir, 'gpugate.db'), true);
  onTestFinished(store.close);
  const dial = createDialler(caPem, { keyPem: pem, certificatePem: pem }, undefined, slackMsFor(nodes));
  const agent = dial('gpu0001', store.agents.get('gpu0001'));
  onTestFinished(agent.close);
  await agent.describe();

  vi.useFakeTimers({ toFake: ['setTimeout'] });
  const answer = agent.describe().then(
    ({ name }) => name,
    ({ reason }) => reason,
  );
  // Once the call is made, and before any answer can be read.
  await new Promise(process.nextTick);
  vi.advanceTimersByTime(60_000).useRealTimers();
  expect(await answer).toBe(expected);
});
