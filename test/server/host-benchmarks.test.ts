import { describe, expect, test } from 'vitest';
import { createAgent } from '../../agent/agent.ts';
import { groupsOf } from '../../shared/collections.ts';
import { onWorkersOf, profileOf, simulate } from '../support/in-process.ts';

/** No GPU is tested, which keeps the runs short. */
const hostsWith = (limits) => ({ gpus: { count: 0 }, rdma: { ports: 0 }, ...limits });
const SMALL = { machine: 'h100-4-gpus' };

describe('host memory', () => {
  test('that is slow fails its node with no profile given, and names the NUMA node', async () => {
    const run = await simulate({
      ...SMALL,
      nodes: 4,
      noise: 0.01,
      faults: [{ kind: 'slow-host-memory', node: 3, factor: 0.85 }],
    });
    expect([run.notPassed, run.node(3).findings[0].part]).toEqual([
      { gpu0003: 'fail host.memory-bandwidth' },
      'NUMA node 0',
    ]);
  });

  test('is held to a floor on a node by itself', async () => {
    const run = await simulate({ nodes: 1 }, { profile: hostsWith({ host: { minMemoryGBps: 300 } }), scope: 'node' });
    expect(run.node(1).findings).toMatchObject(
      [0, 1].map(() => ({ code: 'host.memory-bandwidth', observed: 245, expected: 300 })),
    );
  });

  test('that cannot be measured prevents a pass only where there is a floor', async () => {
    const wrapHost = onWorkersOf('gpu0001', (request, call, worker) =>
      request.type === 'host-memory'
        ? { ending: 'died', text: 'out of memory', log: '' }
        : worker.request(request, call),
    );
    const statusUnder = async (profile) =>
      (await simulate({ ...SMALL, nodes: 1 }, { scope: 'node', wrapHost, profile })).node(1).status;
    expect([await statusUnder(null), await statusUnder(hostsWith({ host: { minMemoryGBps: 200 } }))]).toEqual([
      'pass',
      'inconclusive',
    ]);
  });
});

describe('storage', () => {
  const FLOORS = { minReadGBps: 10, minWriteGBps: 5 };
  const run = (scenario, scratch = FLOORS, options = {}) =>
    simulate(
      { nodes: 6, storage: true, noise: 0.01, ...scenario },
      { profile: hostsWith({ storage: { scratch } }), ...options },
    );
  const widthsOf = ({ attempts }) =>
    groupsOf(
      attempts.filter(({ task }) => task.kind === 'storage'),
      ({ round }) => round,
    ).map((own) => own.flatMap(({ task }) => task.members).length);

  test('tests each node alone and then all together, or local disks all at once', async () => {
    const shared = await run({});
    expect([shared.notPassed, widthsOf(shared)]).toEqual([{}, [1, 1, 1, 1, 1, 1, 6]]);
    expect(widthsOf(await run({}, { ...FLOORS, atOnce: 'all' }))).toEqual([6]);
  });

  test.each([
    [{ kind: 'slow-storage', factor: 0.4 }, FLOORS, 'storage.bandwidth'],
    [{ kind: 'slow-storage', factor: 0.7 }, {}, 'storage.bandwidth'],
    [{ kind: 'slow-storage', factor: 0.8 }, { maxLatencyUs: 400 }, 'storage.bandwidth'],
    [{ kind: 'corrupting-storage' }, FLOORS, 'storage.wrong-data'],
  ])('fails %j under %j alone', async (fault, limits, code) => {
    const { notPassed, fabric } = await run({ faults: [{ ...fault, node: 2 }] }, limits);
    expect([notPassed, fabric]).toEqual([{ gpu0002: `fail ${code}` }, []]);
  });

  test.each([
    ['for each node', 0.02, FLOORS, 6],
    ['for all together', 0.2, { ...FLOORS, minTotalReadGBps: 100 }, 10],
  ])('a file system that is slow %s is one finding, and fails no node', async (_, factor, limits, rounds) => {
    const result = await run({ faults: [{ kind: 'slow-file-system', factor }] }, limits);
    expect(result.fabric).toMatchObject([{ code: 'storage.bandwidth', severity: 'fail', part: 'scratch' }]);
    expect([Object.values(result.notPassed), widthsOf(result).length]).toEqual([Array(6).fill('inconclusive'), rounds]);
  });

  test('a retest of a few nodes is not held to the total of all', async () => {
    const limits = { ...FLOORS, minTotalReadGBps: 200 };
    expect((await run({ nodes: 2 }, limits, { options: { retest: true } })).notPassed).toEqual({});
    expect((await run({ nodes: 2 }, limits)).fabric).toMatchObject([{ code: 'storage.bandwidth', expected: 200 }]);
  });

  test("a folder that the agent's config lacks prevents a pass", async () => {
    expect((await run({ nodes: 1, storage: false })).node(1).reason).toBe(
      "storage: the agent's config has no scratch under storage",
    );
  });

  test('the agent takes no folder but its own by name', async () => {
    const host = { lock: async () => async () => {}, clock: { after: () => () => {} } };
    const agent = createAgent({ name: 'n', host, config: { storage: {} } });
    const lease = { holder: 'test', epoch: 1 };
    await agent.acquireLease({ lease, lifetimeMs: 1000 });
    const storage = { name: 'constructor', sizeBytes: 1, jobs: 1, seconds: 1, phases: ['write'], writers: 1 };
    await expect(
      agent.preparePeer({ lease, peerId: '1', spec: { round: 1, benchmark: { $case: 'storage', storage } } }),
    ).rejects.toThrow('names no storage folder');
  });

  test.each([
    [{ scratch: { minReadGbps: 10 } }, 'minReadGbps'],
    [{ minReadGBps: 10 }, 'storage.minReadGBps'],
    [{ '/scratch': FLOORS }, 'letters, digits'],
  ])('the profile %j is refused', (storage, message) =>
    expect(() => profileOf(hostsWith({ storage }))).toThrow(message),
  );
});

describe("a site's own benchmark", () => {
  const run = (printedBy, hpl = { TFLOPS: { min: 40 } }) =>
    simulate(
      { nodes: 6 },
      {
        profile: hostsWith({ siteBenchmarks: { hpl } }),
        config: { siteBenchmarks: [{ name: 'hpl', command: ['run-hpl'] }] },
        wrapHost: (host, name) => ({
          ...host,
          run: async (command) =>
            command.program === 'run-hpl'
              ? {
                  value: {
                    exitCode: 0,
                    stderr: '',
                    stdout: `warming up {\n${JSON.stringify(printedBy(name === 'gpu0002'), null, 1)}\ndone\n`,
                  },
                }
              : host.run(command),
        }),
      },
    );

  test.each([
    ['below its floor', (isOdd) => ({ TFLOPS: isOdd ? 39 : 41, version: '2.3' }), 'fail site.figure'],
    ['above its floor, and far below the others', (isOdd) => ({ TFLOPS: isOdd ? 41 : 60 }), 'fail site.figure'],
    [
      'with no limit, where less is better',
      (isOdd) => ({ TFLOPS: 50, time: { value: isOdd ? 9 : 5, unit: 's', better: 'less' } }),
      'fail site.figure',
    ],
    ['that is left out', (isOdd) => (isOdd ? { other: 1 } : { TFLOPS: 50 }), 'inconclusive probe.failed'],
    ['that is no number', (isOdd) => ({ TFLOPS: isOdd ? '50' : 50 }), 'inconclusive site.failed'],
  ])('keeps a node from a pass for a figure %s', async (_, printedBy, verdict) => {
    expect((await run(printedBy)).notPassed).toEqual({ gpu0002: verdict });
  });

  test('takes a most of 0, and compares no figure that does not say which way is better', async () => {
    const printedBy = (isOdd) => ({ errors: 0, watts: isOdd ? 100 : 700 });
    expect((await run(printedBy, { errors: { max: 0 } })).notPassed).toEqual({});
    expect((await run((isOdd) => ({ errors: Number(isOdd) }), { errors: { max: 0 } })).notPassed).toEqual({
      gpu0002: 'fail site.figure',
    });
  });
});
