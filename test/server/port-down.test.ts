// A port that is up at the probes, and goes down under the benchmarks.
import { expect, test } from 'vitest';
import { simulate } from '../support/in-process.ts';
import { liveFleetOf } from '../support/live.ts';

const dropping = (node, more = {}) => ({ kind: 'dropping-port', node, rail: 0, ...more });
const railsOf = (...names) => ({
  extends: 'h800-sxm',
  rdma: { ports: names.length, names },
  nccl: { allNodes: { minShare: 0.1 } },
});
const ONE_RAIL = railsOf('mlx5_0');
const TWO_RAILS = railsOf('mlx5_0', 'mlx5_3');
const DOWN = { code: 'rdma.port-down', severity: 'fail', part: 'mlx5_0:1', rail: 0, observed: 'DOWN' };
const wentDownDuring = (check) => expect.arrayContaining([expect.stringContaining(`went down during ${check}`)]);

test.each([
  ['one of two ports', TWO_RAILS, (machine) => machine],
  ['the only port', ONE_RAIL, (machine) => machine],
  ['a port that counts no lost link', TWO_RAILS, (machine) => ({ ...machine, count: () => 0 })],
])('%s, lost in a pair, is the one finding, and clears once mended', async (_, profile, editMachine) => {
  const run = await simulate({ nodes: 4, faults: [dropping(3)] }, { profile, editMachine });
  expect([run.notPassed, run.fabric]).toEqual([{ gpu0003: 'fail rdma.port-down' }, []]);
  expect(run.node(3).findings).toMatchObject([{ ...DOWN, evidence: wentDownDuring('rail') }]);
  expect((await simulate({ nodes: 4 }, { profile, records: run.records })).notPassed).toEqual({});
});

test('a port that is lost when all nodes run together is named, and the others pass', async () => {
  const run = await simulate({ nodes: 5, faults: [dropping(2, { minNodes: 3 })] }, { profile: TWO_RAILS });
  expect(run.notPassed).toEqual({ gpu0002: 'fail rdma.port-down' });
  expect(run.node(2).findings).toMatchObject([{ ...DOWN, evidence: wentDownDuring('nccl.all-nodes') }]);
});

test('a port that is lost in a burn-in is named, and clears only in another', async () => {
  const options = { profile: TWO_RAILS, plan: 'burn-in', options: { durationSeconds: 40, only: ['burn-in'] } };
  const run = await simulate({ nodes: 4, faults: [dropping(2)] }, options);
  const failures = run.nodes.flatMap(({ name, findings }) =>
    findings.flatMap((each) => (each.severity === 'warn' ? [] : { name, ...each })),
  );
  expect(failures).toMatchObject([{ name: 'gpu0002', ...DOWN, evidence: wentDownDuring('burn-in') }]);
  expect((await simulate({ nodes: 4 }, { profile: TWO_RAILS, records: run.records })).notPassed).toEqual({
    gpu0002: 'fail rdma.port-down',
  });
});

test('ports that go down together behind one leaf fail no node', async () => {
  const wrapAgent = (agent, name) => ({
    ...agent,
    runPeer(...args) {
      if (name <= 'gpu0003') machines.get(name).ports[0].up = false;
      return agent.runPeer(...args);
    },
  });
  const machines = new Map();
  const editMachine = (machine) => machines.set(machine.name, machine).get(machine.name);
  const run = await simulate({ nodes: 6, nodesPerLeaf: 3 }, { profile: TWO_RAILS, wrapAgent, editMachine });
  expect(run.notPassed).toEqual(
    Object.fromEntries([1, 2, 3].map((n) => [`gpu000${n}`, 'inconclusive rdma.port-down'])),
  );
});

test('wrong data is not put down to a port that went down', async () => {
  const faults = [{ kind: 'wrong-data', node: 3 }, dropping(3)];
  const run = await simulate({ nodes: 4, faults }, { profile: TWO_RAILS, plan: 'quick' });
  expect(
    run
      .node(3)
      .findings.map(({ code }) => code)
      .sort(),
  ).toEqual(['nccl.wrong-data', 'rdma.port-down']);
});

test('a run and live health that both see the port give one finding', async () => {
  const fleet = await liveFleetOf({ nodes: 4, faults: [dropping(3)] });
  await fleet.run({ nodes: fleet.all, plan: 'quick', profile: { name: 'two', ...TWO_RAILS } });
  await fleet.ticking(() =>
    expect(fleet.server.fleet.recordOf('gpu0003').outcomes).toContainEqual(
      expect.objectContaining({ check: 'rdma.port', result: 'fail' }),
    ),
  );
  expect(fleet.node(3).findings).toMatchObject([DOWN]);
});
