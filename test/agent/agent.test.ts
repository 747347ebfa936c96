import { describe, expect, test } from 'vitest';
import { createAgent } from '../../agent/agent.ts';
import { agentConfigSchema } from '../../agent/config.ts';
import { openFacts, rawTextOf } from '../../shared/facts/envelope.ts';
import { createSimFabric } from '../../sim/fabric.ts';
import { createSimHost } from '../../sim/host.ts';
import { machineOf } from '../../sim/machine.ts';
import { scenarioSchema } from '../../sim/scenario.ts';
import { manualClock } from '../support/clock.ts';

const lease = { holder: 'run-a', epoch: 1 };
const lifetimeMs = 60_000;

async function leasedAgent(config = {}) {
  const scenario = scenarioSchema.parse({ nodes: 1 });
  const machine = machineOf(scenario, 1);
  const clock = manualClock();
  const sim = createSimHost(machine, createSimFabric(scenario), clock);
  const workers = [];
  const startWorker = (env) => workers[workers.push({ ...sim.startWorker(env), env }) - 1];
  const host = { ...sim, startWorker, interfaceWithAddress: () => 'bond0' };
  const agent = createAgent({ name: 'n1', host, config: agentConfigSchema.parse(config) });
  agent.setAddress('192.0.2.7');
  await agent.acquireLease({ lease, lifetimeMs });

  const gpus = [{ pciAddress: machine.gpus[0].address, uuid: machine.gpus[0].uuid }];
  const usual = {
    gpus,
    firstRank: 0,
    rankCount: 1,
    ports: ['mlx5_0:1'],
    steps: [{ collective: 1, sizeBytes: 1024 }],
    warmupIterations: 1,
    iterations: 1,
    settings: {},
  };
  const prepare = (change = {}) =>
    agent.preparePeer({
      lease,
      peerId: 'p',
      spec: { round: 1, benchmark: { $case: 'nccl', nccl: { ...usual, ...change } } },
    });
  const run = ({ rendezvous }) => agent.runPeer({ lease, peerId: 'p', rendezvous, deadlineMs: 1000 }, () => {});
  return { agent, host, clock, workers, prepare, run };
}

describe('a lease', () => {
  test('keeps out another run, and holds the lock that `check` takes', async () => {
    const { agent, host } = await leasedAgent();
    await expect(agent.acquireLease({ lease: { holder: 'run-b', epoch: 9 }, lifetimeMs })).rejects.toMatchObject({
      reason: 'busy',
    });
    expect(await host.lock()).toBeNull();
    await agent.releaseLease({ lease });
    expect(await host.lock()).not.toBeNull();
    await expect(agent.acquireLease({ lease, lifetimeMs })).rejects.toMatchObject({ reason: 'busy' });
  });

  test('lasts while it is renewed, and takes its workers and its running peer with it', async () => {
    const { agent, clock, workers, prepare, run } = await leasedAgent();
    const waitingForPartner = run(await prepare({ rankCount: 2 }));
    clock.advance(lifetimeMs - 1);
    await agent.renewLease({ lease, lifetimeMs });
    clock.advance(lifetimeMs - 1);
    expect(workers[0].isAlive()).toBe(true);
    clock.advance(1);
    await expect(waitingForPartner).rejects.toMatchObject({ reason: 'lease-lost' });
    expect(workers[0].isAlive()).toBe(false);
  });

  test('is superseded by a higher epoch, which the lower one cannot release', async () => {
    const { agent, workers, prepare } = await leasedAgent();
    await prepare();
    const newer = { ...lease, epoch: 2 };
    await agent.acquireLease({ lease: newer, lifetimeMs });
    expect(workers[0].isAlive()).toBe(false);
    await expect(prepare()).rejects.toMatchObject({ reason: 'lease-lost' });
    await agent.releaseLease({ lease });
    await agent.renewLease({ lease: newer, lifetimeMs });
  });
});

describe('NCCL peers', () => {
  test('reuse a warm worker, with its start-up log, until the environment changes', async () => {
    const { workers, prepare, run } = await leasedAgent();
    await run(await prepare());
    const second = await run(await prepare());
    expect(workers).toHaveLength(1);
    expect(openFacts([second]).nccl.value.ranks[0].log.ports).toEqual(['mlx5_0:1']);
    expect(rawTextOf(second).match(/Init START/g)).toHaveLength(1);
    await prepare({ ports: ['mlx5_3:1'] });
    expect(workers.map((worker) => worker.isAlive())).toEqual([false, true]);
  });

  test('pin ports exactly, bootstrap where the server reaches the node, and never share a host id', async () => {
    const { workers, prepare } = await leasedAgent({
      nccl: { env: { NCCL_TOPO_FILE: '/etc/topo.xml', NCCL_DEBUG: 'WARN' } },
    });
    await prepare({ settings: { NCCL_ALGO: 'Ring' } });
    expect(workers[0].env).toMatchObject({
      NCCL_IB_HCA: '=mlx5_0:1',
      NCCL_SOCKET_IFNAME: '=bond0',
      NCCL_ALGO: 'Ring',
      NCCL_TOPO_FILE: '/etc/topo.xml',
      NCCL_DEBUG: 'INFO',
    });
    expect(workers[0].env).not.toHaveProperty('NCCL_HOSTID');
  });

  test.each([
    { settings: { LD_PRELOAD: 'x.so' } },
    { settings: { NCCL_NET_PLUGIN: 'x' } },
    { settings: { NCCL_DEBUG_FILE: 'x' } },
    { settings: { NCCL_IBVERBS_LIB: 'x' } },
    { ports: ['mlx5_0:1,^x'] },
    { gpus: [{ pciAddress: '../../etc', uuid: 'x' }] },
    { steps: [{ collective: 0, sizeBytes: 8 }] },
    { firstRank: 1 },
  ])('refuse %j before any worker starts', async (change) => {
    const { workers, prepare } = await leasedAgent();
    await expect(prepare(change)).rejects.toMatchObject({ reason: 'invalid' });
    expect(workers).toEqual([]);
  });

  test('end as cancelled when the cancel overtakes the call to run', async () => {
    const { agent, prepare, run } = await leasedAgent();
    const prepared = await prepare({ rankCount: 2 });
    await agent.cancelPeer({ lease, peerId: 'p' });
    expect(openFacts([await run(prepared)]).nccl.value.ranks[0].ending).toBe('cancelled');
  });
});
