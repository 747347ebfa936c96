// With no profile, a node's links are held to those of the fleet. A fault that all share is told once.
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { fleetOf } from '../support/fleet.ts';
import { profileOf, simulate } from '../support/in-process.ts';
import { liveFleetOf } from '../support/live.ts';
import { labelsOf, showing } from '../support/probed.ts';

const PROBES_ONLY = { options: { only: ['probe'] } };
const faultsIn = ({ nodes }) =>
  Object.fromEntries(nodes.flatMap((node) => (labelsOf(node) ? [[node.name, labelsOf(node)]] : [])));

/** For `editMachine`: changes the fabric ports of some nodes, or of all. Null takes one out. */
const withPorts =
  (edit, on = undefined) =>
  (machine) => ({
    ...machine,
    ports: machine.ports.flatMap((port) =>
      port.rail === null || (on && !on.includes(machine.number)) ? port : (edit(port) ?? []),
    ),
  });
const halfOf = (port) => (port.rail % 2 === 0 ? port : null);
const at200 = (port) => ({ ...port, rateGbps: 200 });
const withGpu = (gpu) => (machine) => ({
  ...machine,
  model: { ...machine.model, gpu: { ...machine.model.gpu, ...gpu } },
});

describe('with no profile', () => {
  test.each([
    ['fewer ports', halfOf, 'fail rdma.count'],
    ['slower ports', at200, Array(8).fill('fail rdma.rate').join(', ')],
  ])('a node with %s than its peers fails, and a fleet of them does not', async (_, edit, labels) => {
    expect(faultsIn(await simulate({ nodes: 2 }, { editMachine: withPorts(edit, [2]), ...PROBES_ONLY }))).toEqual({
      gpu0002: labels,
    });
    expect(faultsIn(await simulate({ nodes: 2 }, { editMachine: withPorts(edit), ...PROBES_ONLY }))).toEqual({});
  });

  test('a node is never held to less than it has had, even alone', async () => {
    const { records } = await simulate({ nodes: 1 }, PROBES_ONLY);
    expect(faultsIn(await simulate({ nodes: 1 }, { records, editMachine: withPorts(halfOf), ...PROBES_ONLY }))).toEqual(
      { gpu0001: 'fail rdma.count' },
    );
  });

  test('the rest of the fleet counts, though it has never been run', async () => {
    const gone = ['mlx5_3', 'mlx5_5', 'mlx5_9', 'mlx5_11'];
    const files = (host) => ({
      ...host.files,
      list: async (path) => ({
        value: (await host.files.list(path)).value?.filter((name) => !gone.includes(name)) ?? [],
      }),
    });
    const fleet = await liveFleetOf(
      { nodes: 3 },
      { wrapHost: (host, name) => (name === 'gpu0001' ? { ...host, files: files(host) } : host) },
    );
    expect((await fleet.run({ nodes: 'gpu0001', only: ['probe'] })).nodes).toMatchObject([
      { status: 'fail', inferred: '8 fabric ports of 400 Gb/s', findings: [{ code: 'rdma.count', observed: 4 }] },
    ]);
  });

  test('the report says what was inferred', async () => {
    const fleet = await fleetOf({ machine: 'h800-4-ports', nodes: 2 });
    const { id } = await fleet.run({ nodes: 'gpu[0001-0002]', only: ['probe'] });
    expect(await fleet.get(`/v1/runs/${id}/report`)).toContain(
      '<dt>Inferred from the fleet</dt><dd>4 fabric ports of 400 Gb/s</dd>',
    );
  });

  test('nodes that have more than most are held to their own', async () => {
    const run = await simulate({ nodes: 5 }, { editMachine: withPorts(at200, [1, 2, 3]), ...PROBES_ONLY });
    expect([faultsIn(run), run.node(1).inferred, run.node(5).inferred]).toEqual([
      {},
      '8 fabric ports of 200 Gb/s',
      '8 fabric ports of 400 Gb/s',
    ]);
  });

  test('no floor asks of an A100 more than its PCIe link carries', async () => {
    const editMachine = withGpu({
      name: 'A100-SXM4-80GB',
      deviceId: '20b2',
      nvlinks: 12,
      nodeGBps: 230,
      ringGBps: 230,
    });
    const run = await simulate(
      { nodes: 2, faults: [{ kind: 'slow-fleet', factor: 0.5 }] },
      { editMachine, options: { only: ['rail'] } },
    );
    expect([run.node(1).profile, run.fabric, faultsIn(run)]).toEqual(['a100-sxm', [], {}]);
  });

  test.each([
    [
      'an NVSwitch board with only its storage ports',
      withPorts(() => null),
      'rdma.ambiguous',
      { rdma: { ports: 2, rateGbps: 400, names: ['mlx5_1:1', 'mlx5_7:1'] } },
    ],
    ['six like ports', withPorts((port) => (port.rail < 6 ? port : null)), 'rdma.ambiguous', { rdma: { ports: 6 } }],
    [
      'an unknown board',
      withGpu({ name: 'X900', deviceId: 'ffff' }),
      'profile.unknown-board',
      { extends: 'nvswitch-gpu', gpus: { count: 8 } },
    ],
  ])('%s is inconclusive, with three lines of YAML that settle it', async (_, editMachine, code, stated) => {
    const { status, findings } = (await simulate({ nodes: 1 }, { editMachine, scope: 'node' })).node(1);
    expect([status, findings]).toMatchObject(['inconclusive', [{ code, severity: 'error' }]]);
    const lines = findings[0].remedy.split('\n').slice(1);
    const profile = parse(lines.join('\n'));
    expect([lines.length, profile]).toMatchObject([3, stated]);
    expect((await simulate({ nodes: 1 }, { editMachine, scope: 'node', profile })).notPassed).toEqual({});
  });

  test("an unknown GPU's ports are measured against their own rate", async () => {
    const editMachine = withGpu({ name: 'X9', deviceId: 'fffe' });
    const fleet = (...faults) => simulate({ machine: 'l40s', nodes: 2, faults }, { editMachine });
    const healthy = await fleet();
    expect([healthy.notPassed, healthy.node(1)]).toMatchObject([
      {},
      { profile: 'pcie-gpu', inferred: '2 fabric ports of 200 Gb/s' },
    ]);
    expect((await fleet({ kind: 'slow-fleet', factor: 0.1 })).notPassed.gpu0001).toBe('inconclusive test.unsettled');
  });

  test('a pass outlasts a quick run, whether the built-in profile was named or chosen', async () => {
    const { records } = await simulate({ nodes: 2 });
    for (const profile of [null, { extends: 'h800-sxm', name: 'h800-sxm' }])
      expect((await simulate({ nodes: 2 }, { records, profile, plan: 'quick' })).notPassed).toEqual({});
  });
});

describe('a profile that is named', () => {
  const named = { extends: 'h800-sxm', name: 'h800-sxm' };

  test('keeps asking for its links, in later runs too', async () => {
    const first = await simulate({ machine: 'h800-4-ports', nodes: 1 }, { profile: named, ...PROBES_ONLY });
    const later = await simulate({ machine: 'h800-4-ports', nodes: 1 }, { records: first.records, ...PROBES_ONLY });
    for (const run of [first, later])
      expect(run.node(1)).toMatchObject({
        status: 'fail',
        findings: [{ code: 'rdma.count', observed: 4, expected: 8 }],
      });
  });

  test('infers only what it leaves open', () => {
    expect(
      [{}, { ports: 4 }, { ports: 4, rateGbps: 400 }, { ports: 0 }].map(
        (rdma) => profileOf({ extends: 'h20-sxm', rdma }).inferred,
      ),
    ).toEqual([['rdma.ports', 'rdma.rateGbps'], ['rdma.rateGbps'], undefined, undefined]);
    expect(() => profileOf({ extends: 'h20-sxm', rdma: { names: ['mlx5_0'] } })).toThrow('state rdma.ports too');
  });
});

describe('a fault that every node shares', () => {
  const onAll = (kind, nodes) => Array.from({ length: nodes }, (_, index) => ({ kind, node: index + 1 }));
  const lostTopology = { files: { '/etc/nccl.conf': 'NCCL_TOPO_FILE=/opt/topo.xml' } };

  test.each([
    ['libibverbs', { faults: onAll('no-verbs', 3) }, {}, 'nccl.transport', 'could not load libibverbs'],
    ['GPUDirect', { faults: onAll('no-gpudirect', 3) }, {}, 'nccl.gpudirect', 'did not use GPUDirect'],
    ['a topology file', {}, { wrapHost: showing(lostTopology) }, 'nccl.topology-file', '/opt/topo.xml'],
    [
      "another machine's profile",
      { machine: 'l40s' },
      { profile: { extends: 'h800-sxm' } },
      'profile.mismatch',
      'found NVIDIA L40S, not H800',
    ],
    [
      "a larger board's profile",
      { machine: 'h100-4-gpus' },
      { profile: { extends: 'h100-sxm' } },
      'profile.mismatch',
      'found 4 GPUs, not 8',
    ],
    [
      'the line rate',
      {},
      { profile: { extends: 'h800-sxm' }, editMachine: withPorts(at200) },
      'profile.mismatch',
      '200 Gb/s, not 400',
    ],
  ])('in %s is one error, and fails no node', async (_, scenario, options, code, cause) => {
    const run = await simulate({ nodes: 3, ...scenario }, { plan: 'quick', ...options });
    expect(Object.values(run.notPassed)).toEqual(Array(3).fill('inconclusive'));
    expect(run.fabric).toMatchObject([{ code, severity: 'error', message: expect.stringContaining(cause) }]);
  });

  test('fails the one node that has it alone', async () => {
    expect(
      faultsIn(await simulate({ nodes: 2 }, { wrapHost: showing({ ...lostTopology, on: 'gpu0002' }), ...PROBES_ONLY })),
    ).toEqual({ gpu0002: 'fail nccl.topology-file' });
  });

  test('is not a part that each has lost', async () => {
    const faults = [1, 2].map((node) => ({ kind: 'missing-gpu', node, rail: 0 }));
    expect(faultsIn(await simulate({ nodes: 2, faults }, PROBES_ONLY))).toEqual({
      gpu0001: 'fail gpu.count',
      gpu0002: 'fail gpu.count',
    });
  });

  test('[long] is not that of two nodes run by themselves, in a fleet that works', async () => {
    const { run } = await fleetOf({ nodes: 5, faults: onAll('no-verbs', 2) });
    await run({ nodes: 'gpu[0003-0005]' });
    expect((await run({ nodes: 'gpu[0001-0002]' })).reasons).toEqual(['2 nodes failed: gpu[0001-0002]']);
  });

  test('[long] is not put down to each node by live health afterwards', async () => {
    const fleet = await liveFleetOf({ machine: 'h800-4-ports', nodes: 2 });
    await fleet.run({ nodes: fleet.all, plan: 'quick', profile: 'h800-sxm' });
    await fleet.reboot(1);
    await fleet.pass(600_000);
    expect(fleet.statuses()).toEqual(['inconclusive', 'inconclusive']);
  });
});
