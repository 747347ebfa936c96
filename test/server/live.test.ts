import { expect, test } from 'vitest';
import { nodesLines } from '../../cli/output/verdicts.ts';
import { serverConfigSchema } from '../../server/config.ts';
import { denialLimitOf } from '../../server/engine/verdict/denials.ts';
import { DRIVER } from '../../sim/nvidia-smi.ts';
import { statFile } from '../../sim/procfs.ts';
import { liveFleetOf } from '../support/live.ts';

const POLL_MS = 15_000;
const HOUR_MS = 3_600_000;
const failing = (code) => ({
  status: 'fail',
  gate: 'deny',
  findings: expect.arrayContaining([expect.objectContaining({ code })]),
});

async function accepted(nodes, options = {}) {
  const fleet = await liveFleetOf({ nodes }, options);
  expect((await fleet.run({ nodes: fleet.all })).reasons).toEqual([]);
  return fleet;
}

test("a fatal Xid fails even an untested node at once, and an application's does not", async () => {
  const { machine, becomes, node, get, savedGate, eventually, reboot, pass } = await liveFleetOf({ nodes: 2 });
  for (const code of [13, 31, 43, 45, 63]) machine(1).xid(code);
  machine(2).xid(79);
  await becomes(2, failing('kernel.xid'));
  await becomes(1, { status: 'untested', gate: 'allow', findings: [{ severity: 'warn', observed: 63 }] });
  await eventually(async () => expect(`${savedGate(2)}\n`).toBe(await get('/v1/nodes/gpu0002/gate')));

  machine(2).kernelLines = [];
  await pass(HOUR_MS);
  await reboot(2);
  await pass(POLL_MS);
  expect(node(2).status).toBe('fail');
  await pass(HOUR_MS);
  expect(node(2)).toMatchObject({ status: 'untested', findings: [] });
});

test('a lost GPU or port fails its node at the next poll, and clean probes clear it', async () => {
  const { machine, becomes, pass, statuses } = await accepted(4);
  machine(1).loseGpu();
  machine(3).setPort('mlx5_5', 'down');
  machine(4).setPort('mlx5_1', 'down');
  await pass(POLL_MS);
  await becomes(1, failing('gpu.count'));
  await becomes(3, { status: 'fail', findings: [{ code: 'rdma.port-down', rail: 3 }] });
  expect(statuses()).toEqual(['fail', 'pass', 'fail', 'pass']);

  machine(3).setPort('mlx5_5', 'up');
  await pass(POLL_MS);
  await becomes(3, { status: 'pass', findings: [] });
});

test('an untested node fails for a GPU that it has had, and not for a profile that nobody named', async () => {
  const faults = [
    { kind: 'port-down', node: 1, rail: 2 },
    { kind: 'missing-gpu', node: 1, rail: 2 },
  ];
  const { machine, becomes, pass, node } = await liveFleetOf({ nodes: 2, faults });
  machine(2).loseGpu();
  await pass(POLL_MS);
  await becomes(2, failing('gpu.count'));
  expect(node(1)).toMatchObject({ status: 'untested', findings: [] });
});

test("[long] a switch's outage leaves its nodes inconclusive, and denies none", async () => {
  const { machine, pass, statuses, eventually } = await accepted(4);
  for (const state of ['down', 'up']) {
    for (const number of [1, 2, 3, 4]) machine(number).setPort('mlx5_5', state);
    await pass(POLL_MS);
    await eventually(() => expect(statuses()).toEqual(Array(4).fill(state === 'up' ? 'pass' : 'inconclusive')));
  }
});

test('a booting node has its grace, and then all of its probes are judged', async () => {
  const { machine, reboot, pass, node, becomes } = await accepted(2);
  machine(1).setPort('mlx5_5', 'down');
  machine(1).files['/proc/900/stat'] = statFile(900, 'bash');
  await reboot(1);
  await pass(200_000);
  expect(node(1).status).toBe('pass');
  machine(1).setPort('mlx5_5', 'up');
  await pass(100_000);
  expect(node(1)).toMatchObject({ status: 'fail', findings: [{ code: 'fabric-manager.stopped' }] });
  machine(1).files = {};
  await pass(300_000);
  await becomes(1, { status: 'pass' });
});

test('[long] maintenance hides an upgrade, which then expires the pass until a quick run', async () => {
  const { machine, maintain, pass, run, all, statuses, becomes, node } = await accepted(2);
  await maintain(all, HOUR_MS);
  machine(1).loseGpu();
  await pass(POLL_MS);
  expect(node(1)).toMatchObject({ status: 'pass', maintenance: { until: expect.any(String) } });
  for (const number of [1, 2]) machine(number).setDriver('999.1');
  await pass(HOUR_MS);
  for (const number of [1, 2])
    await becomes(number, {
      status: 'expired',
      gate: 'allow',
      changes: [`the GPU driver changed from ${DRIVER} to 999.1`],
    });
  await run({ nodes: all, plan: 'quick' });
  expect(statuses()).toEqual(['pass', 'pass']);

  await maintain(all, HOUR_MS);
  machine(1).loseGpu();
  expect((await run({ nodes: all, plan: 'quick' })).nodes[0]).toMatchObject({ status: 'inconclusive', gate: 'allow' });
  await maintain(all, null);
  await pass(POLL_MS);
  await becomes(1, failing('gpu.count'));
});

test('[long] a repair sets past events aside once the retest has run, and a new one counts', async () => {
  const { machine, becomes, call, ended, run, all, node, stopAgent, startAgent } = await accepted(3);
  machine(1).xid(48);
  await becomes(1, failing('kernel.xid'));
  expect((await run({ nodes: all })).nodes[0].status).toBe('fail');

  const repair = { note: 'reseated', substitutions: [{ from: 'A', to: 'B' }] };
  await stopAgent(1);
  expect((await call('POST', '/v1/nodes/gpu0001/repaired', repair)).status).toBe(502);
  await startAgent(1);
  const { status, body } = await call('POST', '/v1/nodes/gpu0001/repaired', repair);
  expect([status, body.repair]).toMatchObject([202, { node: 'gpu0001', ...repair }]);
  await ended(body.run.id);
  expect(node(1)).toMatchObject({
    status: 'pass',
    findings: expect.arrayContaining([expect.objectContaining({ code: 'kernel.xid', severity: 'warn' })]),
  });
  machine(1).xid(48);
  await becomes(1, failing('kernel.xid'));
});

test('a silent agent is shown with its age, across a restart, and keeps its verdict', async () => {
  const { stopAgent, startAgent, becomes, pass, restartServer, node, eventually } = await accepted(2);
  await stopAgent(1);
  await becomes(1, { silent: {} });
  await pass(HOUR_MS);
  await restartServer();
  await becomes(1, { status: 'pass', gate: 'allow', silent: { ageSeconds: 3600 } });
  expect(nodesLines([node(1)])).toContain('Silent, so what is known is 60 min old: gpu0001');
  await startAgent(1);
  await eventually(() => expect(node(1).silent).toBeUndefined());
});

test('without the server, a fatal event or a lost GPU closes the local gate, and the server learns of it', async () => {
  const fleet = await accepted(3);
  const { machine, savedGate, eventually, clock } = fleet;
  await fleet.pass(POLL_MS);
  await fleet.stopServer();
  machine(1).xid(79);
  machine(1).kernelLines = [];
  machine(2).loseGpu();
  machine(3).xid(31);
  clock.advance(POLL_MS);
  await eventually(() =>
    expect([1, 2, 3].map(savedGate)).toEqual([
      expect.stringMatching(/^deny kernel: .*Xid.* 79/),
      'deny gpu.count: found 7 working GPUs, not 8\nunreported gpu0002-0',
      'allow',
    ]),
  );
  await fleet.restartServer();
  await eventually(() => expect(fleet.denied()).toEqual(['gpu0001', 'gpu0002']));
});

test('observe mode and a waiver keep the local gate open too', async () => {
  const fleet = await liveFleetOf({ nodes: 1 }, { config: { gate: { mode: 'observe' } } });
  fleet.machine(1).xid(79);
  await fleet.becomes(1, { status: 'fail', gate: 'allow', allowedBy: 'observe' });
  expect([fleet.savedGate(1), await fleet.get('/v1/nodes/gpu0001/gate')]).toEqual(['allow', 'allow\n']);

  await fleet.restartServer({ config: serverConfigSchema.parse({}) });
  await fleet.eventually(() => expect(fleet.savedGate(1)).toMatch(/^deny kernel.xid/));
  const expiresAt = new Date(fleet.clock.nowMs() + HOUR_MS).toISOString();
  await fleet.call('POST', '/v1/waivers', { nodes: 'gpu0001', codes: ['kernel'], author: 'a', reason: 'r', expiresAt });
  await fleet.eventually(() => expect(fleet.savedGate(1)).toBe('allow'));
});

test('the cap denies the rarest faults first, changes no verdict, and holds across a restart', async () => {
  const fleet = await liveFleetOf({ nodes: 5 }, { config: { gate: { cap: { count: 2, share: 0.9 } } } });
  const wrong = await fleet.run({ nodes: fleet.all, profile: { name: 'wrong', gpus: { count: 9 } } });
  expect(wrong.nodes.map(({ status, gate, allowedBy }) => [status, gate, allowedBy].join())).toEqual([
    ...Array(2).fill('fail,deny,'),
    ...Array(3).fill('fail,allow,cap'),
  ]);
  fleet.machine(5).xid(79);
  await fleet.becomes(5, { gate: 'deny' });
  const server = await fleet.restartServer();
  expect([fleet.denied(), server.fleet.denialCap()]).toEqual([
    ['gpu0001', 'gpu0005'],
    { limit: 2, failed: 5, heldBack: 3 },
  ]);
});

test('each stated bound of the cap holds', () => {
  const limits = [
    [{}, 16],
    [{}, 500],
    [{ share: 0.1 }, 4],
    [{ share: 0.29 }, 100],
    [{ count: 50, share: 0.1 }, 200],
  ];
  expect(limits.map(([cap, size]) => denialLimitOf(cap, size))).toEqual([10, 100, 1, 29, 20]);
});

test.each([9, 16])(
  'a wrong count of %d is not remembered as what a node has, and does not hide a lost GPU',
  async (count) => {
    const fleet = await accepted(3, { config: { gate: { cap: { count: 1 } } } });
    await fleet.run({ nodes: fleet.all, profile: { name: 'wrong', gpus: { count } } });
    expect(fleet.server.fleet.recordOf('gpu0002').gpuCount).toBe(8);
    fleet.machine(3).loseGpu();
    await fleet.pass(POLL_MS);
    await fleet.eventually(() => expect(fleet.denied()).toEqual(['gpu0003']));
    await fleet.pass(POLL_MS);
    await fleet.eventually(() => expect([1, 2].map(fleet.savedGate)).toEqual(['allow', 'allow']));
  },
);

test('a fault that a run excused during maintenance fails the node afterwards', async () => {
  const { machine, maintain, pass, run, all, becomes } = await accepted(2);
  await maintain(all, HOUR_MS);
  machine(1).files['/proc/900/stat'] = statFile(900, 'bash');
  await pass(POLL_MS);
  expect((await run({ nodes: all, plan: 'quick' })).nodes[0].status).toBe('inconclusive');
  await pass(HOUR_MS);
  await becomes(1, failing('fabric-manager.stopped'));
});
