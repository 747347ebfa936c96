import { expect, test } from 'vitest';
import { simulate } from '../support/in-process.ts';
import { liveFleetOf } from '../support/live.ts';
import { labelsOf } from '../support/probed.ts';

const BONDED = { machine: 'h20-bonded', nodes: 2 };
const BOND = '/proc/net/bonding/bond1';
const stating = (rateGbps) => ({ extends: 'h20-sxm', rdma: { ports: 4, rateGbps, write: { minShare: 0.9 } } });

test("a bond's rate is that of its members, and the tests use enough queue pairs to fill it", async () => {
  const run = await simulate(BONDED, { profile: stating(400) });
  expect([run.notPassed, run.nodes.map(labelsOf)]).toEqual([{}, ['', '']]);
  const tasksOf = (check) =>
    run.attempts.map(({ task }) => task).filter((task) => task.members && task.check === check);
  expect(tasksOf('rdma.write')[0].members.map(({ queuePairs }) => queuePairs)).toEqual([16, 16]);
  for (const check of ['rail', 'nccl.all-nodes'])
    expect(tasksOf(check)[0].settings.NCCL_IB_QPS_PER_CONNECTION).toBe('4');
});

test("a profile that states one member's rate is warned of, and passes no dead member", async () => {
  const faults = [{ kind: 'dead-bond-member', node: 2, rail: 1 }];
  const run = await simulate({ ...BONDED, faults }, { profile: stating(200), options: { only: ['probe'] } });
  expect(run.nodes.map(labelsOf)).toEqual(['warn rdma.rate', 'fail rdma.bond-member, warn rdma.rate']);
});

test('a switch that takes a member from every bond of a leaf fails no node', async () => {
  const faults = [1, 2, 3].map((node) => ({ kind: 'dead-bond-member', node, rail: 1 }));
  const run = await simulate({ ...BONDED, nodes: 5, nodesPerLeaf: 3, faults }, { options: { only: ['probe'] } });
  expect([run.nodes.map(labelsOf).join(''), run.fabric]).toMatchObject([
    '',
    [{ code: 'fabric.down', leaf: 'leaf0', rail: 1 }],
  ]);
});

test('a member that drops for a moment during the benchmarks is named', async () => {
  function wrapHost(host, name) {
    let failures = 0;
    const startWorker = (env) => {
      if (name === 'gpu0002' && env.NCCL_ALGO) failures = 1;
      return host.startWorker(env);
    };
    const read = async (path) => {
      const file = await host.files.read(path);
      return path === BOND
        ? { value: Buffer.from(String(file.value).replace('Count: 0', `Count: ${failures}`)) }
        : file;
    };
    return { ...host, startWorker, files: { ...host.files, read } };
  }
  const run = await simulate(BONDED, { wrapHost, plan: 'quick' });
  expect(run.nodes.map(({ findings }) => findings)).toMatchObject([
    [],
    [{ code: 'rdma.bond-member', severity: 'fail', part: 'ens1f0np0', rail: 1 }],
  ]);
});

test('live health fails a node whose member goes down, by name, and clears it', async () => {
  const fleet = await liveFleetOf(BONDED);
  await fleet.run({ nodes: fleet.all });
  const member = (name, state) => `Slave Interface: ${name}\nMII Status: ${state}\nSpeed: 200000 Mbps\n`;
  fleet.machine(2).files[BOND] =
    `Bonding Mode: load balancing (xor)\n\n${member('eth0', 'up')}\n${member('eth1', 'down')}`;
  await fleet.ticking(() =>
    expect(fleet.node(2)).toMatchObject({ gate: 'deny', findings: [{ code: 'rdma.bond-member', part: 'eth1' }] }),
  );
  delete fleet.machine(2).files[BOND];
  await fleet.ticking(() => expect(fleet.statuses()).toEqual(['pass', 'pass']));
});
