import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { CATALOGUE } from '../../server/engine/catalogue.ts';
import { next } from '../../server/engine/plan/next.ts';
import { AgentError } from '../../shared/agent-api.ts';
import { MACHINE_NAMES, MACHINES } from '../../sim/models.ts';
import { nodeName } from '../../sim/scenario.ts';
import { onWorkersOf, simulate } from '../support/in-process.ts';

const [NODE_ROUND, FIRST_PAIRS, ALL_NODES] = [11, 13, 19];
const slowNic = (node, rail, factor = 0.5) => ({ kind: 'slow-nic', node, rail, factor });
const codesOf = (findings) => findings.map(({ code }) => code);

describe('a healthy fleet', () => {
  test.each([2, 3, 5, 9])('of %d passes, with every port measured', async (nodes) => {
    const run = await simulate({ nodes, nodesPerLeaf: 4, noise: 0.01 });
    expect([run.notPassed, run.fabric, run.nodes.flatMap(({ findings }) => findings)]).toEqual([{}, [], []]);
    const measured = run.attempts.flatMap(({ task }) =>
      task.rail === undefined ? [] : task.members.map((m) => m.node + m.ports),
    );
    expect(new Set(measured).size).toBe(nodes * 8);
  });

  test('takes five rounds, in the leaves and across them by turns, and then all nodes', async () => {
    const { attempts, spec } = await simulate({ nodes: 8, nodesPerLeaf: 4 });
    const rounds = [...new Map(attempts.map(({ round, stage }) => [round, stage]))];
    const [inside, across] = rounds.flatMap(([round, stage]) => (stage === 'pairs' ? round : []));
    expect(rounds.map(([, stage]) => stage).join(' ')).toBe(
      'probe host-memory closing gpu closing gpu closing gpu closing loopback closing node closing pairs pairs pairs pairs pairs closing all-nodes closing',
    );
    const crosses = (round) =>
      new Set(
        attempts
          .filter((a) => a.round === round)
          .map(({ task }) => new Set(task.members.map((m) => spec.topology[m.node][0])).size === 2),
      );
    expect([crosses(inside), crosses(across)]).toEqual([new Set([false]), new Set([true])]);
    expect(next(CATALOGUE, JSON.parse(JSON.stringify(spec)), JSON.parse(JSON.stringify(attempts)))).toBeNull();
  });

  test("runs each stage with the profile's NCCL settings, and its own", async () => {
    const nccl = { env: { NCCL_ALGO: 'Tree', NCCL_IB_TC: 106 }, allNodes: { env: { NCCL_ALGO: 'CollnetDirect' } } };
    const { attempts } = await simulate({ nodes: 2 }, { profile: { extends: 'h800-sxm', nccl } });
    const settings = ['node', 'pairs', 'all-nodes'].map(
      (wanted) => attempts.find(({ stage }) => stage === wanted).task.settings,
    );
    expect(settings).toMatchObject(
      ['Tree', 'Ring', 'CollnetDirect'].map((NCCL_ALGO) => ({ NCCL_ALGO, NCCL_IB_TC: '106' })),
    );
  });

  test('[long] is not failed by frequent dips', async () => {
    const run = await simulate({ nodes: 24, nodesPerLeaf: 8, noise: 0.01, dipRate: 0.03, seed: 3 });
    expect(run.notPassed).toEqual({});
    expect(run.pairRounds).toBeGreaterThan(5);
  });
});

describe('a faulty node is failed alone, with one finding', () => {
  const FAULTS = [
    [slowNic(3, 5), 'fail rail.bandwidth'],
    [{ kind: 'hang', node: 3 }, 'fail nccl.hang'],
    [{ kind: 'wrong-data', node: 3 }, 'fail nccl.wrong-data'],
    [{ kind: 'slow-nvlink', node: 3, factor: 0.6 }, 'fail nccl.node-bandwidth'],
    [{ kind: 'missing-gpu', node: 3, rail: 1 }, 'fail gpu.count'],
    [{ kind: 'missing-port', node: 3, rail: 2 }, 'fail rdma.count'],
    [{ kind: 'port-down', node: 3, rail: 6 }, 'fail rdma.port-down'],
    [{ kind: 'no-verbs', node: 3 }, 'fail nccl.transport'],
    [{ kind: 'no-gpudirect', node: 3 }, 'fail nccl.gpudirect'],
    [{ kind: 'no-nccl', node: 3 }, 'inconclusive nccl.worker'],
  ];
  describe.each([
    ['with a topology', true],
    ['[long] with none', false],
  ])('%s', (_, knowsTopology) => {
    test.each(FAULTS)('%j: %s', async (fault, verdict) => {
      const run = await simulate({ nodes: 7, nodesPerLeaf: 4, noise: 0.01, faults: [fault] }, { knowsTopology });
      expect([run.notPassed, run.fabric]).toEqual([{ gpu0003: verdict }, []]);
      expect(run.nodes.flatMap(({ findings }) => findings)).toHaveLength(1);
    });
  });

  test('a slow port is named with its figures, after five partners, the last with nothing else running', async () => {
    const run = await simulate({ nodes: 8, nodesPerLeaf: 8, faults: [slowNic(3, 5), slowNic(3, 6, 0.8)] });
    const [finding] = run.node(3).findings;
    expect(finding).toMatchObject({ code: 'rail.bandwidth', part: 'mlx5_9:1', rail: 5, expected: 42.5, unit: 'GB/s' });
    expect(finding.observed).toBeCloseTo(23, 1);
    expect(new Set(finding.evidence.map((line) => line.split(': ')[1])).size).toBe(5);
    expect(finding.message).toMatch(
      /: it was slow in 6 of 6 pairs, with 5 partners that reach 4[56][.\d]* with others/,
    );
    const lastRound = Number(/attempt (\d+)/.exec(finding.evidence.at(-1))[1]);
    expect(
      run.attempts.filter((a) => a.round === lastRound && a.results.some((r) => r.node === 'gpu0003')),
    ).toHaveLength(1);
    expect(run.node(3).findings.map(({ rail }) => rail)).toEqual([5, 6]);
  });

  test('a port that is down keeps only its own rail out, and the report says so', async () => {
    const run = await simulate({ nodes: 4, faults: [{ kind: 'port-down', node: 1, rail: 6 }, slowNic(1, 0)] });
    expect(codesOf(run.node(1).findings)).toEqual(['rdma.port-down', 'rail.bandwidth']);
    expect(run.node(1).unmeasured).toContainEqual({
      check: 'rail',
      part: 'rail 6',
      reason: 'not tested because of rdma.port-down',
    });
  });

  test('comparison finds a slow port that a loose floor would pass', async () => {
    const profile = { extends: 'h800-sxm', nccl: { rails: { minShare: 0.3 } } };
    const run = await simulate({ nodes: 6, faults: [slowNic(2, 1, 0.8)] }, { profile });
    expect(run.notPassed).toEqual({ gpu0002: 'fail rail.bandwidth' });
  });

  test('a node that hangs only with all its GPUs is found by splitting, and the rest run again', async () => {
    const hangAtScale = async (request, call, worker) => {
      const end = await worker.request(request, call);
      return request.ranks > 8 ? { ...end, ending: 'timeout', text: 'no progress' } : end;
    };
    const run = await simulate({ nodes: 11 }, { wrapHost: onWorkersOf('gpu0007', hangAtScale) });
    expect(run.notPassed).toEqual({ gpu0007: 'fail nccl.hang' });
    expect(run.attempts.findLast(({ stage }) => stage === 'all-nodes').results).toHaveLength(10);
  });
});

test('a node that is slow only on all its rails together is found by splitting too', async () => {
  const slowAtScale = (request, call, worker) =>
    worker.request(request, {
      ...call,
      onRow: (row) => call.onRow({ ...row, timeUs: row.timeUs * (request.ranks > 8 ? 20 : 1) }),
    });
  const profile = { extends: 'h800-sxm', nccl: { allNodes: { minShare: 0.75 } } };
  const run = await simulate({ nodes: 6 }, { profile, wrapHost: onWorkersOf('gpu0004', slowAtScale) });
  expect(run.notPassed).toEqual({ gpu0004: 'fail nccl.all-rails-bandwidth' });
});

test("an error of NCCL that a node's set-up causes gets its own remedy", async () => {
  const shmFull = async (request, call, worker) => ({
    ...(await worker.request(request, call)),
    ...(request.ranks > 1 && { ending: 'nccl-error', text: 'unhandled system error' }),
  });
  const log =
    'n:1:1 [0] a.cc:1 NCCL WARN harmless\nn:1:1 [0] a.cc:2 NCCL WARN Error: failed to extend /dev/shm/nccl-a to 9 bytes\n';
  const withLog = async (...args) => ({ ...(await shmFull(...args)), log });
  const run = await simulate({ nodes: 3 }, { wrapHost: onWorkersOf('gpu0002', withLog) });
  expect([run.notPassed, run.node(2).findings[0].remedy]).toEqual([
    { gpu0002: 'fail nccl.error' },
    expect.stringContaining('--shm-size'),
  ]);
});

test('a node that `check` is using is reported busy', async () => {
  const wrapHost = (host, name) => (name === 'gpu0001' ? { ...host, lock: async () => null } : host);
  expect((await simulate({ nodes: 3 }, { wrapHost })).notPassed).toEqual({ gpu0001: 'inconclusive agent.busy' });
});

describe('no node is failed for', () => {
  const onlyInconclusive = (run, count) =>
    expect(Object.values(run.notPassed).map((v) => v.split(' ')[0])).toEqual(Array(count).fill('inconclusive'));

  test('a slow uplink', async () => {
    const run = await simulate({
      nodes: 12,
      nodesPerLeaf: 4,
      faults: [{ kind: 'slow-uplink', leaf: 1, rail: 2, factor: 0.5 }],
    });
    expect(Object.keys(run.notPassed)).toEqual([5, 6, 7, 8].map(nodeName));
    onlyInconclusive(run, 4);
    expect(run.fabric).toMatchObject([{ code: 'fabric.uplink', severity: 'fail', leaf: 'leaf1', rail: 2 }]);
  });

  test('a slow link between the only two leaves, which names neither', async () => {
    const run = await simulate({
      nodes: 8,
      nodesPerLeaf: 4,
      faults: [{ kind: 'slow-uplink', leaf: 1, rail: 2, factor: 0.5 }],
    });
    onlyInconclusive(run, 8);
    expect(run.fabric).toMatchObject([
      { code: 'fabric.uplink', rail: 2, message: expect.stringContaining('between leaf[0-1]') },
    ]);
  });

  test('a slow uplink behind which only one node is tested', async () => {
    const faults = [{ kind: 'slow-uplink', leaf: 2, rail: 2, factor: 0.5 }];
    const run = await simulate({ nodes: 7, nodesPerLeaf: 3, faults });
    expect(run.notPassed).toEqual({ gpu0007: 'inconclusive test.unsettled' });
    expect(run.node(7).findings).toMatchObject([
      {
        message: expect.stringMatching(/uplinks of leaf2, which may be the cause$/),
        remedy: 'Run again, together with two other nodes of leaf2.',
      },
    ]);
  });

  test('[long] a slow uplink where the topology is unknown', async () => {
    const faults = [{ kind: 'slow-uplink', leaf: 1, rail: 2, factor: 0.5 }];
    const run = await simulate({ nodes: 21, nodesPerLeaf: 7, dipRate: 0.02, faults }, { knowsTopology: false });
    expect(run.nodes.filter(({ status }) => status === 'fail')).toEqual([]);
    expect(run.fabric.filter(({ severity }) => severity === 'fail')).toMatchObject([{ code: 'fabric.path', rail: 2 }]);
  });

  test('a spine that slows only whole nodes', async () => {
    const ranksById = new Map();
    const wrapHost = (host, name) =>
      onWorkersOf(name, (request, call, worker) => {
        const leaves = ranksById.get(request.uniqueIdBase64) ?? new Set();
        ranksById.set(request.uniqueIdBase64, leaves.add((Number(name.slice(3)) - 1) >> 2));
        const onRow = (row) =>
          call.onRow({ ...row, timeUs: row.timeUs * (request.ranks > 8 && leaves.size > 1 ? 2 : 1) });
        return worker.request(request, { ...call, onRow });
      })(host, name);
    const profile = { extends: 'h800-sxm', nccl: { allNodes: { minShare: 0.75 } } };
    const run = await simulate({ nodes: 12, nodesPerLeaf: 4 }, { profile, wrapHost });
    onlyInconclusive(run, 12);
    expect(codesOf(run.fabric)).toEqual(['fabric.all-nodes']);
  });

  test('a link that drops after the probes', async () => {
    const wrapHost = (host) => ({
      ...host,
      startWorker: (env) => host.startWorker(env.NCCL_IB_HCA === '=mlx5_4:1' ? { NCCL_IB_HCA: '=gone' } : env),
    });
    onlyInconclusive(await simulate({ nodes: 4 }, { wrapHost }), 4);
  });

  test('a hang within every node, which may be our own settings', async () => {
    const hang = async (request, call, worker) => ({
      ...(await worker.request(request, call)),
      ...(request.ranks && { ending: 'timeout' }),
    });
    onlyInconclusive(
      await simulate({ nodes: 3 }, { wrapHost: (host, name) => onWorkersOf(name, hang)(host, name) }),
      3,
    );
  });

  test('a slow pair with no third node', async () => {
    onlyInconclusive(await simulate({ nodes: 2, faults: [slowNic(1, 0)] }), 2);
  });

  test('a uniformly slow rail', async () => {
    const run = await simulate({ nodes: 4, faults: [1, 2, 3, 4].map((node) => slowNic(node, 0)) });
    onlyInconclusive(run, 4);
    expect(codesOf(run.fabric)).toEqual(['fabric.rail']);
  });

  test('having no partner', async () => {
    expect((await simulate({ nodes: 1 })).node(1)).toMatchObject({
      status: 'inconclusive',
      reason: expect.stringContaining('no other'),
    });
  });

  test('a floor that only all nodes together miss', async () => {
    const run = await simulate(
      { nodes: 5 },
      { profile: { extends: 'h800-sxm', nccl: { allNodes: { minShare: 0.99 } } } },
    );
    onlyInconclusive(run, 5);
    expect(codesOf(run.fabric)).toEqual(['fabric.all-nodes']);
  });

  test('a provisional floor', async () => {
    const run = await simulate({
      nodes: 2,
      faults: [1, 2].map((node) => ({ kind: 'slow-nvlink', node, factor: 0.8 })),
    });
    expect(run.node(1)).toMatchObject({
      status: 'pass',
      findings: [{ code: 'nccl.node-bandwidth', severity: 'warn' }],
    });
  });

  test.each([
    ['unreachable', 'agent.unreachable'],
    ['lease-lost', 'agent.busy'],
  ])('an agent that is %s in every pair', async (reason, code) => {
    const wrapAgent = (agent, name) => ({
      ...agent,
      runPeer: (request, onProgress) =>
        name === 'gpu0002' && !request.peerId.startsWith('1.')
          ? Promise.reject(new AgentError(reason, 'gone'))
          : agent.runPeer(request, onProgress),
    });
    const run = await simulate({ nodes: 4 }, { wrapAgent });
    expect([run.notPassed, run.fabric]).toEqual([{ gpu0002: `inconclusive ${code}` }, []]);
  });

  test.each([
    ['reports no row', (request, call, worker) => worker.request(request, { ...call, onRow() {} })],
    ['keeps no log', async (request, call, worker) => ({ ...(await worker.request(request, call)), log: '' })],
    [
      'opens another port',
      async (request, call, worker) => {
        const end = await worker.request(request, call);
        return { ...end, log: end.log.replace(/mlx5_\d+/g, 'mlx5_99') };
      },
    ],
  ])('a worker that %s, which cannot pass either', async (_, edit) => {
    expect((await simulate({ nodes: 4 }, { wrapHost: onWorkersOf('gpu0002', edit) })).notPassed).toEqual({
      gpu0002: 'inconclusive nccl.worker',
    });
  });

  test('wrong data seen once, which leaves both partners unaccepted', async () => {
    const once = (request, call, worker) =>
      worker.request(request, {
        ...call,
        onRow: (row) => call.onRow({ ...row, wrongValues: Number(request.round === FIRST_PAIRS) }),
      });
    const run = await simulate({ nodes: 6 }, { wrapHost: onWorkersOf('gpu0002', once) });
    expect(run.notPassed).toEqual({ gpu0001: 'inconclusive test.unsettled', gpu0002: 'inconclusive test.unsettled' });
  });
});

test.each([
  [
    'just before its worker dies',
    (request) => request.round === NODE_ROUND,
    (request) => request.round === NODE_ROUND && 'local-error',
  ],
  [
    'in one half of a group that hung once',
    (request) => request.round === ALL_NODES + 1,
    (request) => request.round === ALL_NODES && 'timeout',
  ],
])('wrong data %s is not forgotten', async (_, isWrong, endingOf) => {
  const edit = async (request, call, worker) => {
    const end = await worker.request(request, {
      ...call,
      onRow: (row) => call.onRow({ ...row, wrongValues: Number(isWrong(request)) }),
    });
    return { ...end, ending: endingOf(request) || end.ending };
  };
  expect((await simulate({ nodes: 8 }, { wrapHost: onWorkersOf('gpu0002', edit) })).node(2).status).toBe(
    'inconclusive',
  );
});

test('[long] in any fleet, the run ends, no faulty node is accepted, and no healthy one is failed', async () => {
  const scenarios = fc
    .record({
      nodes: fc.integer({ min: 2, max: 14 }),
      nodesPerLeaf: fc.integer({ min: 1, max: 6 }),
      seed: fc.nat(),
      machine: fc.constantFrom(...MACHINE_NAMES),
    })
    .chain((base) => {
      const node = fc.integer({ min: 1, max: base.nodes });
      const rail = fc.nat(1);
      // The L40S reach their ports through the CPU, at 60% of the line rate, and 80% of that is slow.
      const slightly = base.machine === 'l40s' ? 0.48 : 0.8;
      const fault = fc.oneof(
        fc.record({ kind: fc.constant('slow-nic'), node, rail, factor: fc.constantFrom(0.3, slightly) }),
        fc.record({ kind: fc.constantFrom('hang', 'wrong-data', 'no-verbs', 'no-nccl'), node }),
        fc.record({ kind: fc.constantFrom('port-down', 'missing-port'), node, rail }),
        fc.record({
          kind: fc.constant('slow-uplink'),
          leaf: fc.nat(Math.ceil(base.nodes / base.nodesPerLeaf) - 1),
          rail,
          factor: fc.constant(0.4),
        }),
      );
      return fc.array(fault, { maxLength: 4 }).map((faults) => ({ ...base, noise: 0.01, dipRate: 0.01, faults }));
    });
  await fc.assert(
    fc.asyncProperty(scenarios, fc.boolean(), async (scenario, mapped) => {
      // Without a map, a leaf of one or two nodes cannot be told from their own ports.
      const knowsTopology = mapped || scenario.nodesPerLeaf < 5 || scenario.nodes % scenario.nodesPerLeaf > 0;
      const faulty = new Set(scenario.faults.map((fault) => fault.node && nodeName(fault.node)));
      const { nodes, pairRounds } = await simulate(JSON.parse(JSON.stringify(scenario)), { knowsTopology });
      expect(nodes.filter(({ name, status }) => status === (faulty.has(name) ? 'pass' : 'fail'))).toEqual([]);
      const { gpus, rails } = MACHINES[scenario.machine];
      expect(pairRounds).toBeLessThanOrEqual(12 * Math.max(gpus / rails, rails / gpus));
    }),
    { seed: Number(process.env.GPUGATE_SEED ?? 1), numRuns: Number(process.env.GPUGATE_FLEETS ?? 40) },
  );
});
