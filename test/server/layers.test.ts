import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { range } from '../../shared/collections.ts';
import { nodeName } from '../../sim/scenario.ts';
import { onWorkersOf, simulate } from '../support/in-process.ts';
import { exits, showing, smi } from '../support/probed.ts';

const fixture = (name) => readFileSync(`test/fixtures/formats/${name}`, 'utf8');
const h800 = (limits) => ({ extends: 'h800-sxm', ...limits });
const withFault = (fault, options = {}, nodes = 3) => simulate({ nodes, noise: 0.01, faults: [fault] }, options);
const checksRun = ({ attempts }) => [
  ...new Set(attempts.filter(({ task }) => task.kind !== 'probe').map(({ task }) => task.check)),
];

describe('each GPU by itself', () => {
  test.each([
    [{ kind: 'slow-gpu', factor: 0.85 }, 'gpu.matrix-rate'],
    [{ kind: 'hot-gpu' }, 'gpu.load-heat'],
    [{ kind: 'slow-pcie' }, 'gpu.pcie-speed'],
    [{ kind: 'bad-memory' }, 'gpu.wrong-data'],
    [{ kind: 'corrupting-gpu' }, 'gpu.wrong-data'],
  ])('%j is one finding, on that GPU, with its serial', async (fault, code) => {
    const run = await withFault({ ...fault, node: 2, rail: 5 });
    expect(run.notPassed).toEqual({ gpu0002: `fail ${code}` });
    expect(run.node(2).findings).toMatchObject([{ part: expect.stringMatching(/^GPU 5 /), serial: 'SIM0000025' }]);
  });

  const editResult = (test, edit) =>
    onWorkersOf('gpu0001', async (request, call, worker) => {
      const end = await worker.request(request, call);
      return request.test === test ? { ...end, ...edit(JSON.parse(end.text), request) } : end;
    });

  test('a limit on a figure that cannot be read prevents a pass', async () => {
    const wrapHost = editResult('matrix', ({ figures: { memoryTemperatureC: _, ...figures } }) => ({
      text: JSON.stringify({ figures, wrongValues: 0 }),
    }));
    const run = await simulate(
      { nodes: 1 },
      { scope: 'node', wrapHost, profile: h800({ gpus: { maxMemoryTemperatureC: 90 } }) },
    );
    expect(run.notPassed).toEqual({ gpu0001: 'inconclusive probe.failed' });
  });

  test.each([
    [{ ending: 'local-error', text: 'libcublas was not found' }, 'inconclusive gpu.worker'],
    [{ text: '{}' }, 'inconclusive gpu.worker'],
  ])('a worker that ends with %j', async (end, verdict) => {
    expect(
      (await simulate({ nodes: 1 }, { scope: 'node', wrapHost: editResult('matrix', () => end) })).notPassed,
    ).toEqual({ gpu0001: verdict });
  });
});

describe('the likely cause', () => {
  test.each([
    [{ kind: 'slow-adapter', factor: 0.5 }, { rdma: { loopback: { minShare: 0.8 } } }, 'rdma.loopback', /in loopback/],
    [{ kind: 'slow-nic', factor: 0.5 }, {}, 'rail.bandwidth', /likely because of its cable.*fast in loopback/],
    [
      { kind: 'bad-cable' },
      {},
      'rail.bandwidth',
      /likely because its cable is bad: the port counted \d+ symbol errors/,
    ],
    [
      { kind: 'slow-gpudirect', factor: 0.5 },
      { rdma: { write: { minShare: 0.9 } } },
      'rdma.bandwidth',
      /GPU memory.*likely because of the path to its GPU/,
    ],
  ])('of %j', async (fault, limits, code, message) => {
    const run = await withFault({ ...fault, node: 2, rail: 1 }, { profile: h800(limits) }, 4);
    // So many symbol errors are past the port's allowance too.
    const counted = fault.kind === 'bad-cable' ? ' load.port-errors' : '';
    expect(run.notPassed).toEqual({ gpu0002: `fail ${code}${counted}` });
    expect(run.node(2).findings[0]).toMatchObject({ rail: 1, message: expect.stringMatching(message) });
  });

  test('of slow NCCL over fast RDMA is the path to the GPU', async () => {
    const wrapHost = showing({ tools: { 'ib_write_bw --help': 'a build without CUDA' } });
    const run = await withFault(
      { kind: 'slow-gpudirect', node: 2, rail: 1, factor: 0.5 },
      { wrapHost, profile: h800({ rdma: { write: { minShare: 0.9 } } }) },
      4,
    );
    expect(run.node(2).findings).toMatchObject([
      { code: 'rail.bandwidth', remedy: expect.stringMatching(/GPUDirect.*ACS.*settings/) },
    ]);
  });

  test('between two nodes, loopback tells which adapter is slow', async () => {
    const run = await withFault(
      { kind: 'slow-adapter', node: 2, rail: 0, factor: 0.5 },
      { profile: h800({ rdma: { loopback: { minShare: 0.8 } } }) },
      2,
    );
    expect(run.notPassed).toEqual({ gpu0001: 'inconclusive', gpu0002: 'fail rdma.loopback' });
  });

  test('without perftest, only a firm limit on loopback prevents a pass', async () => {
    const wrapHost = showing({ tools: { ib_write: null } });
    expect((await simulate({ nodes: 2 }, { wrapHost })).notPassed).toEqual({});
    const run = await simulate({ nodes: 2 }, { wrapHost, profile: h800({ rdma: { loopback: { minShare: 0.8 } } }) });
    expect(run.notPassed.gpu0001).toBe('inconclusive peer.failed');
  });
});

describe('RoCE, with many senders to one port', () => {
  const lossless = { profile: h800({ roce: { priority: 3, ecn: true } }) };
  const roce = (faults, options = lossless) => simulate({ nodes: 8, nodesPerLeaf: 4, fabric: 'roce', faults }, options);
  const noPfc = [{ kind: 'no-pfc', leaf: 1, rail: 2 }];

  test('passes when healthy, with every port as the target once', async () => {
    const run = await roce([]);
    expect([run.notPassed, run.fabric, run.attempts.filter(({ stage }) => stage === 'incast').length]).toEqual([
      {},
      [],
      64,
    ]);
  });

  test('shows a switch without PFC, which no pair does, and fails no node', async () => {
    const run = await roce(noPfc);
    expect(run.fabric).toMatchObject([{ code: 'fabric.lossless', severity: 'fail', leaf: 'leaf1', rail: 2 }]);
    expect(run.notPassed).toEqual(Object.fromEntries([5, 6, 7, 8].map((n) => [nodeName(n), 'inconclusive'])));
  });

  test('only warns where the profile does not ask for a lossless fabric', async () => {
    const run = await roce(noPfc, {});
    expect([run.notPassed, run.fabric.map(({ severity }) => severity)]).toEqual([{}, ['warn']]);
  });

  test('fails an adapter that drops packets itself', async () => {
    expect((await roce([{ kind: 'discarding-nic', node: 3, rail: 4 }])).notPassed).toEqual({
      gpu0003: 'fail roce.incast-discards',
    });
  });
});

test('rails must reach each other only where the profile says so', async () => {
  const fault = { kind: 'isolated-rail', rail: 3 };
  const profile = h800({ rdma: { crossRail: true } });
  expect((await withFault(fault)).notPassed).toEqual({});
  expect((await simulate({ nodes: 3 }, { profile })).notPassed).toEqual({});
  const run = await withFault(fault, { profile });
  expect(run.fabric.map(({ code, rail }) => `${code} ${rail}`)).toEqual(['fabric.cross-rail 2', 'fabric.cross-rail 3']);
  expect(Object.values(run.notPassed)).toEqual(Array(3).fill('inconclusive'));
});

describe('DCGM', () => {
  const report = (status, gpus = 8) =>
    JSON.stringify({
      'DCGM Diagnostic': {
        test_categories: [
          {
            category: 'Hardware',
            tests: [
              { name: 'memory', results: range(gpus).map((entity_id) => ({ entity_group: 'GPU', entity_id, status })) },
            ],
          },
        ],
      },
    });
  async function diagnosed(outputs, dcgm = { enabled: true }, plan = 'standard') {
    const levels = [];
    const wrapHost = (host) => ({
      ...host,
      run: async (command) =>
        command.args[0] === 'diag'
          ? exits(0, outputs[levels.push(command.args[2]) - 1] ?? outputs.at(-1))
          : host.run(command),
    });
    const { notPassed } = await simulate({ nodes: 1 }, { scope: 'node', plan, wrapHost, profile: h800({ dcgm }) });
    return [notPassed.gpu0001 ?? 'pass', levels.join()];
  }

  test.each([
    [['Pass'], 'pass', '2'],
    [['Fail', 'Fail'], 'fail dcgm.test', '2,2'],
    [['Fail', 'Pass', 'Pass'], 'pass', '2,2,2'],
    [['Fail', 'Pass', 'Fail'], 'fail dcgm.test', '2,2,2'],
    [['Skip'], 'inconclusive dcgm.skipped', '2'],
  ])('%j: %s', async (statuses, ...expected) =>
    expect(await diagnosed(statuses.map((status) => report(status)))).toEqual(expected),
  );

  test("takes the plan's level, and a skip only where the profile allows it", async () => {
    expect(await diagnosed([report('Skip')], { maySkip: ['memory'], enabled: true }, 'quick')).toEqual(['pass', '1']);
    expect(await diagnosed([report('Pass')], { levels: { standard: 4 } })).toEqual(['pass', '4']);
  });

  test('that tests only some of the GPUs is no pass', async () => {
    expect(await diagnosed([report('Pass', 7)])).toEqual(['inconclusive dcgm.skipped', '2']);
  });

  test('that cannot reach its host engine is no pass', async () => {
    expect(await diagnosed(['Error: unable to establish a connection to the specified host'])).toEqual([
      'inconclusive dcgm.skipped',
      '2,2,2',
    ]);
  });

  test.each(['made-v3.json', 'made-v4.json'])('reads %s', async (name) => {
    expect((await diagnosed([fixture(`dcgmi-diag/${name}`)]))[0]).toMatch(/^fail .*dcgm\.test/);
  });
});

describe('a burn-in', () => {
  const burn = (faults, options = {}, nodes = 3) =>
    simulate(
      { nodes, noise: 0.01, faults },
      { plan: 'burn-in', ...options, options: { durationSeconds: 60, ...options.options } },
    );

  test('[long] of a day takes a bounded number of rounds, and reads the counters on the way', async () => {
    const run = await burn([], { options: { durationSeconds: 86_400 }, profile: h800({ plan: 'burn-in' }) }, 2);
    const rounds = run.attempts.filter(({ stage }) => stage === 'burn-in');
    expect([run.notPassed, rounds.length, rounds[0].task.loadSeconds]).toEqual([{}, 48, 1800]);
    expect(
      run.attempts.filter(
        ({ stage, task }) => stage === 'closing' && task.check === 'burn-in' && task.node === 'gpu0001',
      ),
    ).toHaveLength(12);
  });

  test.each([
    [{ kind: 'corrupting-gpu', afterRounds: 7 }, 'gpu.wrong-data'],
    [{ kind: 'decaying-gpu' }, 'burn-in.decay'],
  ])('fails %j, which a standard run passes', async (fault, code) => {
    const faults = [{ ...fault, node: 2, rail: 3 }];
    expect((await simulate({ nodes: 3, faults })).notPassed).toEqual({});
    expect((await burn(faults)).notPassed).toEqual({ gpu0002: `fail ${code}` });
  });

  const later = (edit) => {
    let rounds = 0;
    return onWorkersOf('gpu0002', async (request, call, worker) =>
      request.loadSeconds > 0 && rounds++ >= 24 ? edit(request, call, worker) : worker.request(request, call),
    );
  };

  test.each([
    [
      'nccl.wrong-data',
      (request, call, worker) =>
        worker.request(request, { ...call, onRow: (row) => call.onRow({ ...row, wrongValues: 1 }) }),
    ],
    ['nccl.hang', async (request, call, worker) => ({ ...(await worker.request(request, call)), ending: 'timeout' })],
    [
      'gpu.load-heat',
      async (request, call, worker) => {
        const end = await worker.request(request, call);
        return { ...end, text: end.text.replace('"throttledPercent":0', '"throttledPercent":40') };
      },
    ],
  ])('[long] puts %s that starts later down to one node, and lets the rest finish', async (code, edit) => {
    const run = await burn([], { wrapHost: later(edit) }, 6);
    expect(Object.keys(run.notPassed)).toEqual(['gpu0002']);
    expect(new Set(run.node(2).findings.map((finding) => `${finding.severity} ${finding.code}`))).toEqual(
      new Set([`fail ${code}`]),
    );
  });

  test('[long] that is too short earns no pass, and clears no failure of a longer one', async () => {
    expect((await burn([], { profile: h800({ plan: 'burn-in' }) }, 2)).node(1).reason).toContain(
      'the profile asks for 86400 s',
    );
    const { records } = await burn([{ kind: 'decaying-gpu', node: 1, rail: 0 }], {}, 2);
    expect((await burn([], { records, options: { durationSeconds: 20 } }, 2)).node(1).status).toBe('fail');
    expect((await burn([], { records }, 2)).node(1).status).toBe('pass');
  });
});

describe('--only', () => {
  test('runs the named benchmarks and what they depend on, and accepts nobody on that alone', async () => {
    const run = await simulate({ nodes: 2 }, { options: { only: ['rail', 'gpu.matrix'] } });
    expect([checksRun(run), run.node(1).status]).toEqual([['gpu.matrix', 'nccl.node', 'rail'], 'inconclusive']);
  });

  test.each([
    [{ only: ['rails'] }, 'there is no check "rails"; the benchmarks are host.memory, gpu.pattern'],
    [{ only: ['burn-in'] }, 'needs the burn-in plan'],
    [{ durationSeconds: 60 }, 'only the burn-in plan'],
  ])('%j is refused', (options, message) => expect(simulate({ nodes: 1 }, { options })).rejects.toThrow(message));
});

test('a node whose GPUs are in use is reported busy, and nothing is started on it', async () => {
  const busy = {
    ...smi(
      '<processes>',
      '<processes><process_info><pid>77</pid><type>C</type><process_name>train</process_name></process_info>',
    ),
    on: 'gpu0002',
  };
  const run = await simulate(
    { nodes: 3 },
    { wrapHost: showing(busy), plan: 'burn-in', options: { durationSeconds: 10 } },
  );
  expect(run.notPassed).toEqual({ gpu0002: 'inconclusive gpu.busy' });
  expect(run.attempts.filter(({ task }) => task.members?.some(({ node }) => node === 'gpu0002'))).toEqual([]);
});
