import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { range } from '../../shared/collections.ts';
import { DAY_MS } from '../support/clock.ts';
import { pairGate } from '../support/fleet.ts';
import { liveFleetOf } from '../support/live.ts';

const numbers = (count) => range(count).map((index) => index + 1);

async function rollingFleet(scenario, maxOut, prepare = (_fleet) => {}) {
  const fleet = await liveFleetOf(scenario, { slurm: true, config: { live: { pollSeconds: 86_400 } } });
  await prepare(fleet);
  const reasons = () => numbers(scenario.nodes).map((number) => fleet.machine(number).slurm.reason);
  const { id } = (await fleet.call('POST', '/v1/runs', { nodes: fleet.all, plan: 'standard', rolling: { maxOut } }))
    .body;
  const out = () => reasons().filter((reason) => reason === `gpugate rolling run ${id}`).length;
  const reaches = (expected) =>
    fleet.ticking(async () => {
      const run = await fleet.get(`/v1/runs/${id}`);
      expect(run).toMatchObject(expected);
      return run;
    }, 1000);
  return { ...fleet, id, reasons, out, reaches };
}

test("[long] a rolling run waits for jobs, survives a restart, keeps a failed node out and others' drains as they were", async () => {
  const faults = [{ kind: 'slow-nic', node: 5, rail: 3, factor: 0.5 }];
  const fleet = await rollingFleet({ nodes: 7, faults }, 4, ({ machine }) => {
    machine(2).slurm.job = true;
    machine(3).slurm.reason = 'bad fan';
  });
  await fleet.eventually(() => expect(fleet.out()).toBe(3));
  await fleet.restartServer();
  expect(await fleet.get(`/v1/runs/${fleet.id}`)).toMatchObject({
    rolling: { batches: [], out: ['gpu0001', 'gpu0002', 'gpu0003', 'gpu0004'] },
  });
  expect((await fleet.call('POST', '/v1/runs', { nodes: 'gpu0001' })).status).toBe(409);

  fleet.machine(2).slurm.job = false;
  const run = await fleet.reaches({ state: 'done' });
  expect(run).toMatchObject({ accepted: false, reasons: ['1 node failed: gpu0005'], rolling: { out: [] } });
  const batches = await Promise.all(run.rolling.batches.map((id) => fleet.get(`/v1/runs/${id}`)));
  expect(batches.map(({ hostlist, batchOf }) => [hostlist, batchOf])).toEqual([
    ['gpu[0001-0004]', run.id],
    ['gpu[0005-0007]', run.id],
  ]);
  expect(fleet.reasons()).toEqual([
    null,
    null,
    'bad fan',
    null,
    expect.stringMatching(/^gpugate: rail.bandwidth/),
    null,
    null,
  ]);
});

test('a cancel returns every node, and later the one that could not be reached', async () => {
  const fleet = await rollingFleet({ nodes: 3 }, 3, ({ machine }) => {
    machine(1).slurm.job = true;
  });
  await fleet.eventually(() => expect(fleet.out()).toBe(3));
  fleet.machine(3).slurm.reachable = false;
  expect((await fleet.call('POST', `/v1/runs/${fleet.id}/cancel`)).body.state).toBe('cancelled');
  expect(fleet.out()).toBe(1);
  await fleet.restartServer();
  fleet.machine(3).slurm.reachable = true;
  await fleet.ticking(() => expect(fleet.reasons()).toEqual([null, null, null]));
});

test('a drain that cannot be lifted holds up no later run, and outlasts the removal of its agent', async () => {
  const fleet = await rollingFleet({ nodes: 3 }, 3, ({ machine }) => {
    machine(1).slurm.job = true;
  });
  await fleet.eventually(() => expect(fleet.out()).toBe(3));
  expect((await fleet.call('DELETE', '/v1/nodes/gpu0003')).status).toBe(409);
  fleet.machine(3).slurm.reachable = false;
  await fleet.call('POST', `/v1/runs/${fleet.id}/cancel`);

  const { id } = (await fleet.call('POST', '/v1/runs', { nodes: 'gpu0003', rolling: { maxOut: 3 } })).body;
  await fleet.ticking(async () => expect((await fleet.get(`/v1/runs/${id}`)).state).toBe('done'), 60_000);
  expect((await fleet.get(`/v1/runs/${id}`)).reasons[0]).toBe(
    'gpu0003 not tested: an earlier drain could not be lifted',
  );

  await fleet.stopAgent(3);
  expect((await fleet.call('DELETE', '/v1/nodes/gpu0003')).status).toBe(204);
  fleet.machine(3).slurm.reachable = true;
  rmSync(join(fleet.dataDir, 'agents/gpu0003'), { recursive: true });
  await fleet.startAgent(3);
  await fleet.ticking(() => expect(fleet.reasons()).toEqual([null, null, null]));
});

test('[long] a long job holds up only its own node, which is then tested with partners', async () => {
  const fleet = await rollingFleet({ nodes: 5 }, 5, async ({ machine, maintain }) => {
    machine(1).slurm.job = true;
    await maintain('gpu0005', DAY_MS);
  });
  await fleet.eventually(() => expect(fleet.out()).toBe(4));
  await fleet.ticking(
    async () => expect((await fleet.get(`/v1/runs/${fleet.id}`)).rolling.batches).toHaveLength(1),
    60_000,
  );
  await fleet.becomes(4, { status: 'pass' });
  await fleet.reaches({ rolling: { out: ['gpu0001'] } });
  fleet.machine(1).slurm.job = false;
  const run = await fleet.reaches({ state: 'done' });
  expect(run.reasons).toEqual(['gpu0005 not tested: it is in maintenance', '1 node untested: gpu0005']);
  expect(fleet.out()).toBe(0);
});

test('a node without Slurm is left out of a rolling run, with the cause', async () => {
  const fleet = await rollingFleet({ nodes: 2 }, 2, ({ machine }) => {
    for (const number of [1, 2]) machine(number).hasSlurm = false;
  });
  expect((await fleet.ended(fleet.id)).reasons[0]).toMatch(/^gpu\[0001-0002\] not tested: the agent finds no Slurm/);
});

test('[long] a starting job ends the benchmarks on its node, which keeps its pass, and nobody is blamed', async () => {
  let gate = pairGate();
  gate.open();
  const wrapHost = (host) => ({ ...host, startWorker: (env) => gate.wrapHost(host).startWorker(env) });
  const fleet = await liveFleetOf({ nodes: 4 }, { slurm: true, wrapHost, config: { live: { pollSeconds: 86_400 } } });
  await fleet.run({ nodes: fleet.all });
  gate = pairGate();
  const { id } = (await fleet.call('POST', '/v1/runs', { nodes: fleet.all })).body;
  await gate.whenHolding(32);

  const socketPath = join(fleet.dataDir, 'agents/gpu0001/lease.sock');
  fleet.machine(1).slurm.job = true;
  expect([await fleet.free(1), existsSync(socketPath)]).toEqual([200, false]);
  expect(gate.liveWorkers()).toBeLessThanOrEqual(24);
  gate.open();

  const run = await fleet.ticking(async () => {
    const now = await fleet.get(`/v1/runs/${id}`);
    expect(now.state).toBe('done');
    return now;
  }, 100);
  expect(run.reasons).toEqual(['1 node inconclusive: gpu0001']);
  expect(fleet.statuses()).toEqual(Array(4).fill('pass'));
});

test('[long] a long job that keeps a batch too small is put off, and the rest are tested meanwhile', async () => {
  const fleet = await rollingFleet({ nodes: 4 }, 3, ({ machine }) => {
    machine(1).slurm.job = true;
  });
  await fleet.eventually(() => expect(fleet.out()).toBe(3));
  await fleet.ticking(
    async () => expect((await fleet.get(`/v1/runs/${fleet.id}`)).rolling.batches).toHaveLength(1),
    60_000,
  );
  await fleet.reaches({ rolling: { out: ['gpu0001'] } });
  expect([fleet.statuses(), fleet.reasons().slice(1)]).toEqual([
    ['untested', 'pass', 'pass', 'pass'],
    [null, null, null],
  ]);
});
