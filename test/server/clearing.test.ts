// What a later, lesser run must not clear, and what must not pass for an error of our tooling.

import { describe, expect, test } from 'vitest';
import { unique } from '../../shared/collections.ts';
import { parseNcclLog } from '../../shared/formats/nccl-log.ts';
import { nodeName } from '../../sim/scenario.ts';
import { onWorkersOf, simulate } from '../support/in-process.ts';
import { exits, labelsOf } from '../support/probed.ts';

const h800 = (limits) => ({ extends: 'h800-sxm', ...limits });
const BURN_IN = { plan: 'burn-in', options: { durationSeconds: 40 } };
const failuresOf = (node) =>
  unique(node.findings.filter(({ severity }) => severity === 'fail').map(({ code }) => code));
const CRASH = { ending: 'local-error', text: 'cuStreamQuery failed with CUDA_ERROR_LAUNCH_FAILED (719)' };

describe('a GPU that crashes', () => {
  const crashing = (when) => (host, name) => ({
    ...host,
    startWorker(env) {
      const worker = host.startWorker(env);
      let gpu = '';
      async function request(message, call) {
        gpu = message.pciAddress ?? gpu;
        const end = await worker.request(message, call);
        return name === 'gpu0001' && gpu === '0000:15:00.0' && when(message) ? { ...end, ...CRASH } : end;
      }
      return { ...worker, request };
    },
  });

  test('in every matrix test fails', async () => {
    const run = await simulate({ nodes: 1 }, { scope: 'node', wrapHost: crashing(({ test }) => test === 'matrix') });
    expect(run.notPassed).toEqual({ gpu0001: 'fail gpu.crash' });
  });

  test('in every other round of a burn-in fails', async () => {
    const run = await simulate(
      { nodes: 1 },
      { ...BURN_IN, scope: 'node', wrapHost: crashing(({ loadSeconds, round }) => loadSeconds && round % 2) },
    );
    expect(run.notPassed).toEqual({ gpu0001: 'fail gpu.crash' });
  });
});

test('a failure that needed a large group is cleared only by as large a one', async () => {
  const faults = [{ kind: 'at-scale', node: 2, minNodes: 6, symptom: 'error' }];
  const only = { options: { only: ['nccl.all-nodes'] } };
  const { records } = await simulate({ nodes: 7, faults }, only);
  expect(failuresOf((await simulate({ nodes: 4, faults }, { records, ...only })).node(2))).toEqual(['nccl.error']);
  expect(failuresOf((await simulate({ nodes: 6 }, { records, ...only })).node(2))).toEqual([]);
});

describe('wrong data between nodes in a burn-in', () => {
  const wrapHost = onWorkersOf('gpu0001', (request, call, worker) =>
    worker.request(request, {
      ...call,
      onRow: (row) => call.onRow({ ...row, wrongValues: Number(request.loadSeconds > 0 && request.ranks > 8) }),
    }),
  );

  test('[long] is cleared neither by a burn-in alone, nor, unrepaired, with borrowed partners', async () => {
    const { records, node } = await simulate({ nodes: 4 }, { ...BURN_IN, wrapHost });
    const retest = { records, plan: 'burn-in', options: { ...BURN_IN.options, borrowed: ['gpu0002', 'gpu0003'] } };
    expect(failuresOf(node(1))).toEqual(['nccl.wrong-data']);
    expect((await simulate({ nodes: 1 }, { ...BURN_IN, records })).node(1).status).toBe('fail');
    for (const [options, result] of [
      [{ wrapHost }, 'fail'],
      [{}, 'pass'],
    ])
      expect((await simulate({ nodes: 3 }, { ...retest, ...options })).node(1).status).toBe(result);
  });

  test('that cannot be put down to either of two nodes outlasts a quick run', async () => {
    const { records } = await simulate({ nodes: 2 }, { ...BURN_IN, wrapHost });
    expect((await simulate({ nodes: 2 }, { plan: 'quick', records })).nodes.map(({ status }) => status)).toEqual([
      'inconclusive',
      'inconclusive',
    ]);
  });
});

test('a partner that drops out of a burn-in is not taken for decay', async () => {
  const run = await simulate(
    { nodes: 2, faults: [{ kind: 'corrupting-gpu', node: 1, rail: 0, afterRounds: 4 }] },
    BURN_IN,
  );
  expect(run.notPassed).toEqual({ gpu0001: 'fail gpu.wrong-data' });
});

test('where the burn-in earns the pass, a node that lost its partner early owes one with partners', async () => {
  const profile = { extends: 'h800-sxm', plan: 'burn-in', burnIn: { minHours: 0.01 } };
  const faults = [{ kind: 'corrupting-gpu', node: 2, rail: 0, afterRounds: 2 }];
  const { records, node } = await simulate({ nodes: 2, faults }, { ...BURN_IN, profile });
  expect(node(1)).toMatchObject({ status: 'inconclusive', unmeasured: [{ check: 'burn-in', part: 'with others' }] });
  expect((await simulate({ nodes: 2 }, { ...BURN_IN, profile, records })).node(1).status).toBe('pass');
});

test('errors that rose in one benchmark are cleared only when it has run again', async () => {
  const editMachine = (machine) => ({
    ...machine,
    count: (rail, name, rise = 0) => machine.count(rail, name, 100 * rise),
  });
  const { records, node } = await simulate(
    { nodes: 4, faults: [{ kind: 'bad-cable', node: 2, rail: 0 }] },
    { editMachine },
  );
  const loadIn = async (only) =>
    failuresOf((await simulate({ nodes: 4 }, { records, options: { only } })).node(2)).includes('load.port-errors');
  expect([
    failuresOf(node(2)).includes('load.port-errors'),
    await loadIn(['gpu.pattern']),
    await loadIn(['rail']),
  ]).toEqual([true, true, false]);
});

test("perftest's trouble with CUDA only warns, and keeps GPU memory out of that node's pairs", async () => {
  const wrapHost = (host, name) => ({
    ...host,
    run: async (command) =>
      name === 'gpu0001' && command.args.some((arg) => arg.startsWith('--use_cuda'))
        ? exits(1, "Couldn't initialize CUDA\n")
        : host.run(command),
  });
  const run = await simulate({ nodes: 3 }, { wrapHost, profile: h800({ rdma: { write: { minShare: 0.9 } } }) });
  expect([run.notPassed, labelsOf(run.node(1))]).toEqual([{}, 'warn rdma.gpu-memory']);
});

test.each([
  [{ roce: { priority: 3 } }, '--tclass 98 -S 3'],
  [{ roce: { priority: 3 }, nccl: { env: { NCCL_IB_TC: 106 } } }, '--tclass 106 -S 3'],
])('on RoCE, perftest runs on the lossless priority: %j', async (limits, flags) => {
  const lines = [];
  const wrapHost = (host) => ({ ...host, run: (command) => lines.push(command.args.join(' ')) && host.run(command) });
  await simulate({ nodes: 3, fabric: 'roce' }, { wrapHost, profile: h800(limits), options: { only: ['roce.incast'] } });
  expect(unique(lines.filter((line) => line.includes(' -D ')).map((line) => line.includes(flags)))).toEqual([true]);
});

test('many-to-one groups stay within a leaf, and so name it', async () => {
  const scenario = { nodes: 6, nodesPerLeaf: 3, fabric: 'roce', faults: [{ kind: 'no-pfc', leaf: 1, rail: 0 }] };
  const { fabric } = await simulate(scenario, {
    profile: h800({ roce: { priority: 3 } }),
    options: { only: ['roce.incast'] },
  });
  expect(fabric).toMatchObject([{ leaf: 'leaf1', nodes: [4, 5, 6].map(nodeName) }]);
});

test('CollNet that is asked for and not used is reported', async () => {
  const { fabric } = await simulate(
    { nodes: 2 },
    { profile: h800({ nccl: { allNodes: { env: { NCCL_COLLNET_ENABLE: 1 } } } }) },
  );
  expect(fabric).toMatchObject([{ code: 'fabric.collnet', severity: 'warn' }]);
});

test("NCCL's log names the ports of a merged adapter", () => {
  expect(
    parseNcclLog('n1:1:1 [0] NCCL INFO NET/IB : Using [0]={[0] mlx5_2:1/RoCE, [1] mlx5_3:1/RoCE} [RO]; OOB').ports,
  ).toEqual(['mlx5_2:1', 'mlx5_3:1']);
});
