import { expect, test } from 'vitest';
import { CATALOGUE } from '../../server/engine/catalogue.ts';
import { cohortsOf } from '../../server/engine/judge/cohort.ts';
import { railsOn } from '../../server/engine/kit/layout.ts';
import { simulate } from '../support/in-process.ts';

const IN_PCI_ORDER = [0, 3, 4, 5, 6, 9, 10, 11].map((number) => `mlx5_${number}:1`);

async function railsOfFirstNode(scenario, options = {}) {
  const { spec, attempts } = await simulate(scenario, { scope: 'probes', ...options });
  return railsOn(cohortsOf(CATALOGUE, spec, attempts)[0], 'gpu0001');
}
const portsOf = (rails) => rails.map(({ port }) => port?.name ?? null);

test('rails follow PCI order, leave storage ports out, and give tied ports a GPU each', async () => {
  const rails = await railsOfFirstNode({ nodes: 1 });
  expect(portsOf(rails)).toEqual(IN_PCI_ORDER);
  expect(rails.slice(0, 4).map(({ ways }) => ways.map(({ gpuAddress }) => gpuAddress).join())).toEqual([
    '0000:15:00.0',
    '0000:16:00.0',
    '0000:45:00.0',
    '0000:46:00.0',
  ]);
});

test.each([2, 3])(
  'a node that lacks the port of rail %d is not renumbered, and no storage port stands in',
  async (rail) => {
    const rails = await railsOfFirstNode({ nodes: 3, faults: [{ kind: 'missing-port', node: 1, rail }] });
    expect(portsOf(rails)).toEqual(IN_PCI_ORDER.with(rail, null));
  },
);

test('on its own, such a node keeps the numbers of the rails on its other switches', async () => {
  const ports = portsOf(await railsOfFirstNode({ nodes: 1, faults: [{ kind: 'missing-port', node: 1, rail: 3 }] }));
  expect(ports).toEqual(IN_PCI_ORDER.with(3, null));
});

test('a port that is down stays on its rail', async () => {
  expect(portsOf(await railsOfFirstNode({ nodes: 1, faults: [{ kind: 'port-down', node: 1, rail: 0 }] }))).toEqual(
    IN_PCI_ORDER,
  );
});

test('a profile may name the ports, or map them', async () => {
  const named = { gpus: { count: 8 }, rdma: { ports: 2, names: ['mlx5_1', '0000:89:*'] } };
  expect(portsOf(await railsOfFirstNode({ nodes: 1 }, { profile: named }))).toEqual(['mlx5_1:1', 'mlx5_7:1']);
  const mapped = { gpus: { count: 8 }, rdma: { rails: [{ port: 'mlx5_11', gpu: 1 }] } };
  const [{ port, ways }] = await railsOfFirstNode({ nodes: 1 }, { profile: mapped });
  expect([port.name, ways[0], ways.length]).toEqual(['mlx5_11:1', { gpuAddress: '0000:16:00.0', isDetour: false }, 8]);
});

const GPUS = ['15', '16', '45', '46', '75', '76', 'a5', 'a6'].map((bus) => `0000:${bus}:00.0`);
const waysOf = (rails) =>
  rails.map(({ ways }) =>
    ways
      .map(({ gpuAddress, isDetour }) => `${GPUS.indexOf(gpuAddress)}${isDetour ? '*' : ''}`)
      .sort()
      .join(' '),
  );

test('with two ports for eight GPUs, each GPU takes the nearer, and those under another switch a detour', async () => {
  const profile = { gpus: { count: 8 }, rdma: { ports: 2, names: ['mlx5_4', 'mlx5_6'] } };
  expect(waysOf(await railsOfFirstNode({ nodes: 1 }, { profile }))).toEqual(['0* 1* 2 3', '4 5 6* 7*']);
  const run = await simulate({ nodes: 2 }, { profile: { extends: 'h800-sxm', rdma: profile.rdma } });
  expect([run.notPassed, run.fabric]).toEqual([{}, []]);
});

test('where the PCI tree is flat, as in a virtual machine, ports and GPUs are matched in order', async () => {
  const flat = (each) => ({ ...each, path: ['pci0000:00', each.address], numaNode: 0 });
  const editMachine = (machine) => ({
    ...machine,
    gpus: machine.gpus.map(flat),
    ports: machine.ports.filter(({ rail }) => rail % 2 === 1).map(flat),
  });
  const ways = waysOf(await railsOfFirstNode({ nodes: 1 }, { editMachine }));
  expect(ways.map((each) => each.replaceAll('*', ''))).toEqual(['0 1', '2 3', '4 5', '6 7']);
});

test('a profile may give a GPU two ports, and a port two GPUs', async () => {
  const rails = [
    { port: 'mlx5_0', gpu: [0, 1] },
    { port: 'mlx5_3', gpu: 1 },
  ];
  const [first, second] = waysOf(
    await railsOfFirstNode({ nodes: 1 }, { profile: { gpus: { count: 8 }, rdma: { rails } } }),
  );
  expect([first, second]).toEqual([expect.stringMatching(/^0 1 \d\*/), expect.stringMatching(/^1 \d\*/)]);
});

test('storage ports that a profile takes for the fabric prevent a pass, and fail no node', async () => {
  const run = await simulate({ nodes: 2 }, { profile: { gpus: { count: 8 }, rdma: { ports: 10, names: ['*'] } } });
  expect([run.notPassed, run.fabric]).toMatchObject([
    { gpu0001: 'inconclusive' },
    [{ code: 'nccl.gpudirect', severity: 'error' }],
  ]);
});

test('a whole leaf down is a fault of the fabric', async () => {
  const faults = [1, 2, 3].map((node) => ({ kind: 'port-down', node, rail: 4 }));
  const run = await simulate({ nodes: 6, nodesPerLeaf: 3, faults });
  expect(run.notPassed).toEqual({ gpu0001: 'inconclusive', gpu0002: 'inconclusive', gpu0003: 'inconclusive' });
  expect(run.fabric).toMatchObject([{ code: 'fabric.down', leaf: 'leaf0', rail: 4 }]);
});

test('so is a row of nodes down on one rail, where the leaves are unknown', async () => {
  const faults = [2, 3, 4, 6].map((node) => ({ kind: 'port-down', node, rail: 4 }));
  const run = await simulate({ nodes: 8, faults }, { knowsTopology: false });
  expect(run.nodes.slice(1, 6).map(({ status }) => status)).toEqual([
    'inconclusive',
    'inconclusive',
    'inconclusive',
    'pass',
    'fail',
  ]);
});

/** Moves the first storage port under the first GPUs' switch, with this many more bridges above it. */
const withStorageNearby = (extraBridges) => (machine) => {
  const path = ['pci0000:10', '0000:10:01.0', '0000:11:00.0', '0000:12:09.0', ...extraBridges, '0000:1f:00.0'];
  return {
    ...machine,
    ports: machine.ports.map((port) => (port.device === 'mlx5_1' ? { ...port, path, address: path.at(-1) } : port)),
  };
};

test.each(['port-down', 'missing-port'])('a storage port under the same switch does not hide a %s', async (kind) => {
  const scenario = { nodes: 4, faults: [{ kind, node: 2, rail: 1 }] };
  const further = await simulate(scenario, { editMachine: withStorageNearby(['0000:1d:00.0', '0000:1e:00.0']) });
  expect(further.notPassed).toEqual({ gpu0002: expect.stringMatching(/^fail rdma/) });
  const asNear = await simulate(scenario, { editMachine: withStorageNearby([]) });
  expect([asNear.node(1).reason, asNear.node(2).status]).toEqual([expect.stringContaining('rdma.ambiguous'), 'fail']);
});
