// The GPU rig's cases for NCCL's InfiniBand transport. The server, the agents and NCCL are real; soft-verbs/ is the fabric.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { range } from '../../shared/collections.ts';
import { roundTo } from '../../shared/stats.ts';
import { gbpsToGBps, MiB } from '../../shared/units.ts';
import { type Cases, until, verdictsOf } from './cases.ts';
import { createRigSandbox, everyNode, NODES } from './shared-gpu.ts';
import { createFabric, HEALTHY_GBPS } from './soft-verbs/hosts.ts';

/** With two ranks, an all-reduce's bus bandwidth is the rate of the port. */
const HEALTHY_BUSBW = gbpsToGBps(HEALTHY_GBPS);
const SLOW_SHARE = 0.4;
const RAIL_BYTES = 16 * MiB;
const [WARMUP_ITERATIONS, ITERATIONS] = [1, 3];
/** Of a pair's all-reduces, each end sends the buffer once. The worker runs one more, to check the data. */
const PAIR_BYTES = RAIL_BYTES * (WARMUP_ITERATIONS + ITERATIONS + 1);

const profileWith = (rdma: object, nccl = {}) => ({
  name: 'soft-verbs',
  inferred: ['rdma.ports', 'rdma.rateGbps'].filter((path) => !('rails' in rdma || path.slice(5) in rdma)),
  gpus: { minCount: 1, matrixSeconds: 1 },
  rdma: { linkLayer: 'InfiniBand', ...rdma },
  nccl: {
    transport: 'rdma',
    gpuDirect: true,
    // A write is given up after 1 s, not 34.
    env: { NCCL_IB_TIMEOUT: 15 },
    deadlineSeconds: 8,
    warmupIterations: WARMUP_ITERATIONS,
    iterations: ITERATIONS,
    node: { size: '1KiB', collectives: ['all_reduce'] },
    rails: { size: `${RAIL_BYTES / MiB}MiB`, minBusbwGBps: 0.8 * HEALTHY_BUSBW },
    allNodes: { size: '4MiB' },
    sweep: { from: '1KiB', factor: 4096 },
    ...nccl,
  },
});

type Sandbox = ReturnType<typeof createRigSandbox>;
type Fleet = Awaited<ReturnType<typeof startFleet>>;

async function startFleet(sandbox: Sandbox, ncclLibrary: string, devices: string[], rdma: object, tests: object) {
  const createHost = createFabric(sandbox.dir);
  const hosts = Object.fromEntries(NODES.map((node) => [node, createHost(node, devices)]));
  const server = await sandbox.startServer();
  const python = execFileSync('sh', ['-c', 'command -v python3 || echo python3'], { encoding: 'utf8' }).trim();
  const configOf = (node: string) =>
    sandbox.write(`${node}.yaml`, {
      nccl: { library: ncclLibrary },
      training: { python },
      test: { sharedGpu: true, ...tests[node] },
    });
  const profile = sandbox.write('profile.json', profileWith(rdma));
  await Promise.all(
    NODES.map((node) => server.startAgent(node, ['--config', configOf(node)], hosts[node].env, hosts[node].launcher)),
  );

  async function resultOf(...args: string[]) {
    const { code, stdout, stderr } = await server.cli(...args, '--json');
    assert.ok(stdout, stderr);
    const result = JSON.parse(stdout);
    const path = `/v1/runs/${result.id}/attempts`;
    const attempts = await Promise.all((await server.get(path)).attempts.map(({ id }) => server.get(`${path}/${id}`)));
    if (process.env.RIG_KEEP)
      writeFileSync(join(process.env.RIG_KEEP, `${result.id}.json`), JSON.stringify({ result, attempts }));
    const pairs = attempts.filter(({ rail }) => rail !== undefined);
    for (const { id, rail, nodes, result, detail, values } of pairs)
      console.log(`  ${id} rail ${rail}, ${nodes}: ${detail ? `${result}, ${detail}` : `${values[0].value} GB/s`}`);
    return { code, result, attempts, pairs, verdicts: verdictsOf(result) };
  }

  return {
    hosts,
    server,
    run: (...flags: string[]) => resultOf('run', 'n[1-4]', '--profile', profile, ...flags),
    runWith: (nccl: object) =>
      resultOf('run', 'n[1-4]', '--profile', sandbox.write('own.json', profileWith(rdma, nccl))),
    async train(...flags: string[]) {
      // PyTorch's blocking calls hold up the copies with which the stand-in ports imitate GPUDirect.
      const training = { model: 'tiny', steps: 10, env: { NCCL_NET_GDR_LEVEL: 'LOC' } };
      const own = sandbox.write('own.json', { ...profileWith(rdma, { deadlineSeconds: 40 }), training });
      const ended = await resultOf('run', 'n[1-4]', '--profile', own, ...flags);
      const trainings = ended.attempts.filter(({ stage }) => stage.startsWith('training'));
      for (const { id, nodes, detail, values } of trainings)
        console.log(`  ${id} ${nodes}: ${detail ?? values.map(({ value, unit }) => `${value} ${unit}`).join(', ')}`);
      const all = trainings.find(({ nodes }) => nodes.length === NODES.length);
      return { ...ended, all, commPercent: all?.values.at(-1)?.value };
    },
    retest: (node: string) => resultOf('retest', node),
  };
}

/** What the run fails, as "node code part". */
const failuresIn = ({ nodes, fabric }) =>
  [...nodes, { name: 'fabric', findings: fabric }].flatMap(({ name, findings }) =>
    findings.flatMap(({ severity, code, part, rail }) =>
      severity === 'fail' ? `${name} ${code} ${part} rail ${rail}` : [],
    ),
  );

/** By NCCL's own words, and not by what the agent read from them. */
function assertUsedOnly(device: string, { facts }) {
  for (const { raw } of facts) {
    assert.match(raw, new RegExp(`NET/IB : Using \\[0\\]${device}:1/IB ;`));
    assert.deepEqual([...new Set(raw.match(/(?<= via )NET\/\w+\/\d+(\/GDRDMA)?/g))], ['NET/IB/0/GDRDMA']);
  }
}

export function infinibandCases(ncclLibrary: string): Cases {
  const onFleet =
    (devices: string[], rdma: object, body: (fleet: Fleet) => Promise<void>, tests = {}) =>
    async () => {
      const sandbox = createRigSandbox();
      await startFleet(sandbox, ncclLibrary, devices, rdma, tests).then(body).finally(sandbox.close);
    };
  const onOneRail = (body: (fleet: Fleet) => Promise<void>, tests = {}) =>
    onFleet(['mlx5_0'], { ports: 1 }, body, tests);
  // Not in the adapters' own order, and one name is the start of the other.
  const railDevices = ['mlx5_10', 'mlx5_1'];
  const rails = railDevices.map((port) => ({ port, gpu: 0 }));

  return {
    'InfiniBand: a healthy fleet is accepted, over NET/IB with GPUDirect': onOneRail(async ({ run }) => {
      const { code, result, attempts, pairs, verdicts } = await run();
      assert.deepEqual([code, result.accepted, result.simulated, verdicts], [0, true, false, everyNode('pass')]);
      const all = attempts.find(({ stage }) => stage === 'all-nodes');
      assert.deepEqual([all.nodes, result.fabric], [NODES, []]);
      assert.ok(pairs.length >= 4);
      for (const attempt of [...pairs, all]) assertUsedOnly('mlx5_0', attempt);
      for (const { values } of pairs) assert.ok(values[0].value < 1.05 * HEALTHY_BUSBW, 'no faster than the port');
    }),

    'InfiniBand: a slow port alone fails, and clears once mended': onOneRail(async ({ hosts, server, run, retest }) => {
      const gate = async () => (await server.get('/v1/nodes/n2')).gate;
      hosts.n2.ports.mlx5_0.setRealGbps(SLOW_SHARE * HEALTHY_GBPS);
      const { code, result, verdicts } = await run();
      assert.deepEqual([code, verdicts, await gate()], [1, everyNode('pass', { n2: 'fail rail.bandwidth' }), 'deny']);
      assert.deepEqual(failuresIn(result), ['n2 rail.bandwidth mlx5_0:1 rail 0']);

      hosts.n2.ports.mlx5_0.setRealGbps(HEALTHY_GBPS);
      const mended = await retest('n2');
      assert.deepEqual([mended.code, mended.verdicts.n2, await gate()], [0, 'pass', 'allow']);
    }),

    'InfiniBand: in ten runs of each, a port at 70% is named and a healthy fleet fails nobody': onOneRail(
      async ({ hosts, run }) => {
        const wrong = [];
        for (const index of range(20)) {
          const slow = index % 2 === 0 ? NODES[(index / 2) % NODES.length] : null;
          for (const node of NODES) hosts[node].ports.mlx5_0.setRealGbps((node === slow ? 0.7 : 1) * HEALTHY_GBPS);
          const { result } = await run('--only', 'rail');
          const failures = failuresIn(result).join();
          console.log(`  run ${index + 1}, ${slow ?? 'none'} slow: ${failures || 'no failure'}`);
          if (failures !== (slow ? `${slow} rail.bandwidth mlx5_0:1 rail 0` : '')) wrong.push(index + 1);
        }
        assert.deepEqual(wrong, []);
      },
    ),

    'InfiniBand: scale steps pass, and name a port that only their floor finds slow': onOneRail(
      async ({ hosts, server, runWith }) => {
        const scale = [2, 3].map((nodes) => ({ nodes, size: '16MiB', minBusbwGBps: 0.8 * HEALTHY_BUSBW }));
        const healthy = await runWith({ scale });
        const { groupFigures } = await server.get(`/v1/runs/${healthy.result.id}/report?format=json`);
        for (const { nodeCount, groups, reached } of groupFigures)
          console.log(`  ${groups} groups of ${nodeCount}: ${JSON.stringify(reached)}`);
        assert.deepEqual([healthy.code, groupFigures.length], [0, 2]);

        hosts.n2.ports.mlx5_0.setRealGbps(0.7 * HEALTHY_GBPS);
        const { verdicts } = await runWith({ scale, rails: { size: '1KiB' } });
        assert.deepEqual(verdicts, everyNode('pass', { n2: 'fail nccl.scale' }));
      },
    ),

    'training: four hosts train over their ports, and a slow one raises the share of communication': onOneRail(
      async ({ hosts, train }) => {
        const healthy = await train();
        assert.deepEqual([healthy.code, healthy.verdicts], [0, everyNode('pass')]);
        for (const { raw } of healthy.all.facts) assert.match(raw, /via NET\/IB\/0/);

        hosts.n2.ports.mlx5_0.setRealGbps(0.2 * HEALTHY_GBPS);
        const slowed = await train('--only', 'training');
        assert.ok(slowed.commPercent > healthy.commPercent, `${healthy.commPercent}%, then ${slowed.commPercent}%`);
        assert.deepEqual(failuresIn(slowed.result), [], 'no rank is taken for a straggler');
      },
    ),

    'training: of ranks that all wait, only the one that is slow in compute is named': onOneRail(
      async ({ train }) => {
        const { result } = await train('--only', 'training');
        assert.deepEqual(
          [...new Set(failuresIn(result).map((each) => each.split(' ', 2).join(' ')))],
          ['n3 training.rate'],
        );
      },
      { n3: { stepDelaySeconds: 0.1 } },
    ),

    'tuning: it measures every setting with real NCCL, and changes no verdict': onOneRail(async ({ server, run }) => {
      assert.equal((await run()).code, 0);
      const before = await server.get('/v1/nodes/n1');
      const { code, stdout, stderr } = await server.cli('tune', 'n[1-2]', '--budget', '3m');
      console.log(stderr + stdout);
      assert.equal(code, 0);
      assert.doesNotMatch(stdout, /breaks NCCL/);
      assert.match(stdout, /NCCL_PROTO=LL,Simple( +[+-]?\d+\.\d%){3}/);
      assert.match(stdout, /GPUDirect, on against off/);
      assert.deepEqual((await server.get('/v1/nodes/n1')).findings, before.findings);
    }),

    'InfiniBand: a port that goes down in mid-run is named as down': onOneRail(async ({ hosts, run }) => {
      const port = hosts.n3.ports.mlx5_0;
      const pulled = until('n3 is sending', () => port.sentBytes() > RAIL_BYTES, { seconds: 120 }).then(port.pullCable);
      const [{ code, result, pairs, verdicts }] = await Promise.all([run(), pulled]);
      const logs = pairs.flatMap(({ facts }) => facts.map(({ raw }) => raw)).join('');
      assert.match(logs, /n3:.* NET\/IB : mlx5_0:1 Got .*async .*event.*port error/);
      assert.match(logs, /Got completion from peer .* status=(IBV_WC_RETRY_EXC_ERR|12)/);

      assert.deepEqual([code, verdicts], [1, everyNode('pass', { n3: 'fail rdma.port-down' })]);
      assert.deepEqual(failuresIn(result), ['n3 rdma.port-down mlx5_0:1 rail 0']);
    }),

    'InfiniBand: hosts with two ports for their one GPU are accepted, with no count stated': onFleet(
      railDevices,
      {},
      async ({ run }) => {
        const { code, result, attempts, pairs, verdicts } = await run();
        assert.deepEqual(
          [code, verdicts, result.nodes[0].inferred],
          [0, everyNode('pass'), '2 fabric ports of 400 Gb/s'],
        );
        for (const pair of pairs) assertUsedOnly(railDevices[pair.rail], pair);
        const roundsOn = (rail: number) => pairs.filter((pair) => pair.rail === rail).map(({ id }) => id.split('.')[0]);
        assert.ok(
          roundsOn(1).length >= 4 && roundsOn(0).every((round) => !roundsOn(1).includes(round)),
          'the rails take turns',
        );
        for (const { raw } of attempts.find(({ stage }) => stage === 'all-nodes').facts)
          assert.match(raw, /NET\/IB : Using \[0\]mlx5_10?:1\/IB \[1\]mlx5_10?:1\/IB/);
      },
    ),

    'InfiniBand: with two ports, each rail uses its own': onFleet(railDevices, { rails }, async ({ hosts, run }) => {
      hosts.n2.ports.mlx5_1.setRealGbps(SLOW_SHARE * HEALTHY_GBPS);
      const { result, pairs, verdicts } = await run('--only', 'rail');
      assert.deepEqual(verdicts, everyNode('inconclusive', { n2: 'fail rail.bandwidth' }));
      assert.deepEqual(failuresIn(result), ['n2 rail.bandwidth mlx5_1:1 rail 1']);
      for (const pair of pairs) assertUsedOnly(railDevices[pair.rail], pair);

      // The slow rail has more retests, so ports that had changed places would show in what the adapters counted.
      const pairsOf = (node: string, rail: number) =>
        pairs.filter((pair) => pair.rail === rail && pair.nodes.includes(node)).length;
      assert.notEqual(pairsOf('n2', 0), pairsOf('n2', 1));
      for (const node of NODES) {
        const counted = railDevices.map((device) => roundTo(hosts[node].ports[device].sentBytes() / PAIR_BYTES, 1));
        console.log(`  ${node} sent enough for ${counted.join(' and ')} pairs through ${railDevices.join(' and ')}`);
        assert.deepEqual(counted, [pairsOf(node, 0), pairsOf(node, 1)]);
      }
    }),
  };
}
