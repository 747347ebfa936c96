import { expect, test } from 'vitest';
import { checkSerials } from '../../server/deliveries/serials.ts';
import { readVendorList } from '../../server/deliveries/vendor-list.ts';
import { CATALOGUE } from '../../server/engine/catalogue.ts';
import { inventoryOf } from '../../server/engine/digest/node.ts';
import { cohortsOf } from '../../server/engine/judge/cohort.ts';
import { onWorkersOf, simulate } from '../support/in-process.ts';

const rack = (nodes, faults = [], options = {}) =>
  simulate({ machine: 'gb200', nodes, nodesPerLeaf: 18, faults }, options);
const RACK_ONLY = { options: { only: ['nccl.rack'] } };
const at = ({ attempts }, stage) => attempts.filter((attempt) => attempt.stage === stage).map(({ task }) => task);

test('[long] each rack is tested over NVLink, and all nodes over the network with it off', async () => {
  const run = await rack(21);
  expect([run.notPassed, run.fabric]).toEqual([{}, []]);
  expect(at(run, 'rack').map(({ members, settings }) => [members.length, settings.NCCL_MNNVL_ENABLE])).toEqual([
    [18, '1'],
    [3, '1'],
  ]);
  expect(at(run, 'all-nodes').map(({ members, settings }) => [members.length, settings.NCCL_MNNVL_ENABLE])).toEqual([
    [21, '0'],
  ]);
});

test('a fast rack does not hide a slow network from all nodes together, or from a burn-in', async () => {
  const faults = [{ kind: 'at-scale', node: 1, minNodes: 3, symptom: 'slow' }];
  expect((await rack(3, faults)).fabric).toMatchObject([{ code: 'fabric.all-nodes', severity: 'fail', expected: 75 }]);
  const burnIn = await rack(2, [], { plan: 'burn-in', options: { durationSeconds: 5, only: ['burn-in'] } });
  expect(at(burnIn, 'burn-in')[0].settings).toEqual({ NCCL_MNNVL_ENABLE: '0' });
});

test('the tray that slows its rack is named', async () => {
  const run = await rack(6, [{ kind: 'slow-tray', node: 4, factor: 0.8 }]);
  expect([run.notPassed, run.fabric]).toEqual([{ gpu0004: 'fail nccl.rack-bandwidth' }, []]);
  expect(run.node(4).findings).toMatchObject([{ part: 'tray 3', expected: 750 }]);
});

test('a rack that is slow as a whole fails no tray', async () => {
  const run = await rack(
    4,
    [1, 2, 3, 4].map((node) => ({ kind: 'slow-tray', node, factor: 0.5 })),
    RACK_ONLY,
  );
  expect([run.nodes.flatMap(({ findings }) => findings), run.fabric]).toMatchObject([
    [],
    [{ code: 'fabric.rack', severity: 'fail' }],
  ]);
});

test('a rack whose traffic went over the network has not been tested', async () => {
  const wrapHost = onWorkersOf('gpu0001', async (request, call, worker) => {
    const end = await worker.request(request, call);
    return { ...end, log: end.log.replace('P2P/MNNVL', 'NET/IB/0') };
  });
  expect((await rack(3, [], { wrapHost })).notPassed).toEqual({ gpu0001: 'inconclusive nccl.worker' });
});

test("IMEX fails a tray where the others' is ready, and is one error where none is", async () => {
  expect((await rack(3, [{ kind: 'no-imex', node: 2 }])).notPassed).toEqual({ gpu0002: 'fail imex.daemon' });
  const run = await rack(
    2,
    [1, 2].map((node) => ({ kind: 'no-imex', node })),
  );
  expect([Object.values(run.notPassed), run.fabric]).toMatchObject([
    ['inconclusive', 'inconclusive'],
    [{ code: 'imex.daemon', severity: 'error' }],
  ]);
});

test('a tray that has fallen into a clique of its own does not pass', async () => {
  const editMachine = (machine) =>
    machine.number === 2 ? { ...machine, rack: { ...machine.rack, index: 7 } } : machine;
  expect((await rack(3, [], { editMachine })).notPassed).toEqual({ gpu0002: 'inconclusive' });
});

test('GPUs that share a serial are told apart by UUID, in a finding and in a delivery', async () => {
  const run = await rack(1, [{ kind: 'bad-memory', node: 1, rail: 1 }], { scope: 'node' });
  const { parts } = inventoryOf(cohortsOf(CATALOGUE, run.spec, run.attempts)[0], 'gpu0001');
  const gpus = parts.filter(({ kind }) => kind === 'gpu');
  expect([gpus[0].serial, run.node(1).findings[0].serial]).toEqual([gpus[1].serial, gpus[1].uuid]);

  const csv = ['Hostname,GPU Serial,GPU UUID', ...gpus.map(({ serial, uuid }) => `gpu0001,${serial},${uuid}`)].join(
    '\n',
  );
  const [{ serials }] = readVendorList(csv).nodes;
  const uuid = 'GPU-00000000-0000-4000-8000-000000000abc';
  const readings = [
    { at: '1', parts: () => parts },
    { at: '3', parts: () => parts.map((part) => (part === gpus[1] ? { ...part, uuid } : part)) },
  ];
  expect(checkSerials('gpu0001', serials, readings.slice(0, 1), []).notFound).toEqual([]);
  expect(checkSerials('gpu0001', serials, readings, []).notFound).toEqual([gpus[1].uuid]);
  expect(checkSerials('gpu0001', serials, readings, [{ at: '2', substitutions: [] }])).toMatchObject({
    notFound: [],
    substitutions: [{ listed: gpus[1].uuid, found: uuid }],
  });
});
