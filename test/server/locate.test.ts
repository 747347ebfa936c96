import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { everyPairRounds } from '../../server/engine/locate/opening.ts';
import { roundsIn } from '../../server/engine/model/run.ts';
import { parseLldp } from '../../shared/formats/lldp.ts';
import { nodeName, scenarioSchema } from '../../sim/scenario.ts';
import { gpugate } from '../bench/locate-methods.ts';
import { simulate } from '../support/in-process.ts';

const fleet = (faults, more = {}, options = {}) =>
  simulate({ nodes: 12, nodesPerLeaf: 4, noise: 0.01, faults, ...more }, options);
const failedIn = ({ nodes }) => nodes.filter(({ status }) => status === 'fail').map(({ name }) => name);
const slowNic = (node, rail, factor = 0.5) => ({ kind: 'slow-nic', node, rail, factor });
const RAILS_ONLY = { options: { only: ['rail'] } };

describe('the fabric', () => {
  test('a slow leaf is one finding, with its leaf and rail', async () => {
    const run = await fleet([{ kind: 'slow-leaf', leaf: 1, rail: 2, factor: 0.5 }]);
    expect([failedIn(run), Object.keys(run.notPassed)]).toEqual([[], [5, 6, 7, 8].map(nodeName)]);
    expect(run.fabric).toMatchObject([{ code: 'fabric.rail', severity: 'fail', leaf: 'leaf1', rail: 2 }]);
    expect(run.pairRounds).toBeLessThanOrEqual(8);
  });

  test('with no topology, slow ports in a row are a probable fabric fault, and a lone one is still named', async () => {
    const run = await fleet(
      [{ kind: 'slow-leaf', leaf: 1, rail: 2, factor: 0.5 }, slowNic(11, 2)],
      {},
      { knowsTopology: false },
    );
    expect(failedIn(run)).toEqual(['gpu0011']);
    expect(run.fabric).toMatchObject([
      { rail: 2, nodes: [5, 6, 7, 8].map(nodeName), message: expect.stringContaining('probably share a switch') },
    ]);
  });

  test.each([2, 4])(
    '[long] a spine oversubscribed %d to 1 is congestion, blames nobody, and hides no slow port',
    async (ratio) => {
      const run = await fleet(
        [{ kind: 'oversubscribed', ratio }, slowNic(9, 1)],
        { nodes: 32, nodesPerLeaf: 8 },
        RAILS_ONLY,
      );
      expect(run.nodes.flatMap(({ name, findings }) => findings.map(({ code }) => `${name} ${code}`))).toEqual([
        'gpu0009 rail.bandwidth',
      ]);
      expect(new Set(run.fabric.map(({ severity, code }) => `${severity} ${code}`))).toEqual(
        new Set(['warn fabric.congestion']),
      );
    },
  );

  test('a uniformly slow fleet is not accepted, and no node is failed', async () => {
    const run = await fleet([{ kind: 'slow-fleet', factor: 0.7 }]);
    expect([failedIn(run), Object.keys(run.notPassed).length, new Set(run.fabric.map(({ code }) => code))]).toEqual([
      [],
      12,
      new Set(['fabric.rail']),
    ]);
  });
});

test('two faults in one pair are both named', async () => {
  const run = await fleet([slowNic(1, 3), slowNic(2, 3, 0.7), { kind: 'hang', node: 7 }, slowNic(8, 0)]);
  expect(run.notPassed).toEqual({
    gpu0001: 'fail rail.bandwidth',
    gpu0002: 'fail rail.bandwidth',
    gpu0007: 'fail nccl.hang',
    gpu0008: 'fail rail.bandwidth',
  });
});

test('an agent lost in mid-round blames no partner', async () => {
  const run = await fleet([{ kind: 'lost-agent', node: 6 }]);
  expect([Object.keys(run.notPassed), run.node(6).status, run.fabric]).toEqual([['gpu0006'], 'inconclusive', []]);
});

test('[long] a port that is slow half the time is mostly caught, and a burn-in fails one that is slow a fifth of the time', async () => {
  const statuses = (plan, rate) =>
    Promise.all(
      [1, 2, 3, 4].map(async (seed) => {
        const faults = [{ kind: 'intermittent-nic', node: 3, rail: 4, factor: 0.5, rate }];
        const run = await fleet(faults, { nodes: 6, nodesPerLeaf: 6, seed }, { plan, ...RAILS_ONLY });
        const refused = [...run.records].filter(([, { outcomes }]) => outcomes.some(({ owes }) => owes));
        return refused.map(([name]) => `${name} ${run.nodes.find((node) => node.name === name).status}`).join();
      }),
    );
  // One standard run in sixteen misses it; the benchmark has the figure.
  expect((await statuses('standard', 0.5)).filter(Boolean)).toEqual(Array(3).fill('gpu0003 fail'));
  expect(await statuses('burn-in', 0.2)).toEqual(Array(4).fill('gpu0003 fail'));
});

describe('every pair', () => {
  const all = { options: { pairs: 'all' } };

  test.each([
    [6, 5],
    [7, 7],
  ])('of %d nodes takes %d rounds', async (nodes, rounds) => {
    const run = await fleet([], { nodes }, all);
    const pairs = run.attempts
      .filter(({ task }) => task.rail === 0)
      .map(({ results }) =>
        results
          .map(({ node }) => node)
          .sort()
          .join(),
      );
    expect([run.notPassed, run.pairRounds, new Set(pairs).size]).toEqual([{}, rounds, (nodes * (nodes - 1)) / 2]);
  });

  test('finds a fault between just two nodes, and a slow port beside it', async () => {
    const run = await fleet(
      [{ kind: 'bad-path', node: 2, other: 7, rail: 5, factor: 0.5 }, slowNic(4, 5)],
      { nodes: 9, dipRate: 0.01 },
      all,
    );
    expect(run.fabric).toMatchObject([
      { code: 'fabric.path', rail: 5, nodes: expect.arrayContaining(['gpu0002', 'gpu0007']) },
    ]);
    expect([failedIn(run), Object.keys(run.notPassed)]).toEqual([['gpu0004'], [2, 4, 7].map(nodeName)]);
  });

  test.each([0, 1, 2])('[long] does not add up passing dips into a failure: seed %d', (seed) => {
    const scenario = scenarioSchema.parse({ nodes: 48, seed, noise: 0.01, dipRate: 0.03, faults: [slowNic(5, 1)] });
    const { failedPorts, inconclusive } = gpugate(scenario, everyPairRounds(48));
    expect([[...failedPorts], [...inconclusive]]).toEqual([['5 1'], []]);
  });
});

describe('a fault that shows only at scale', () => {
  const profile = { extends: 'h800-sxm', nccl: { allNodes: { minShare: 0.75 } } };
  const atScale = (symptom, minNodes) =>
    fleet(
      [{ kind: 'at-scale', node: 11, minNodes, symptom }],
      { nodes: 16 },
      { profile, options: { only: ['nccl.all-nodes'] } },
    );

  test.each([
    ['hang', 3, 'nccl.hang'],
    ['hang', 10, 'nccl.hang'],
    ['hang', 15, 'nccl.hang'],
    ['slow', 10, 'nccl.all-rails-bandwidth'],
  ])('a %s from %d nodes up is put down to its node, and the rest pass without it', async (symptom, minNodes, code) => {
    const run = await atScale(symptom, minNodes);
    expect([failedIn(run), run.node(11).findings[0].code, run.fabric]).toEqual([['gpu0011'], code, []]);
    expect(run.records.get('gpu0001').outcomes.find(({ check }) => check === 'nccl.all-nodes').result).toBe('pass');
  });

  test("the ranks' own errors shorten the search to four runs", async () => {
    const run = await atScale('error', 10);
    expect([failedIn(run), roundsIn(run.attempts, 'all-nodes')]).toEqual([['gpu0011'], 4]);
  });

  test('that needs every node, so that leaving any out hides it, fails none', async () => {
    const run = await atScale('error', 16);
    expect([failedIn(run), run.fabric.map(({ code }) => code)]).toEqual([[], ['fabric.all-nodes']]);
  });
});

describe('LLDP', () => {
  const roce = { fabric: 'roce', lldp: true };
  const unmapped = { knowsTopology: false, ...RAILS_ONLY };

  test("names the far end of a slow port's cable, and the leaf of a slow uplink", async () => {
    const run = await fleet([slowNic(2, 3), { kind: 'slow-uplink', leaf: 2, rail: 0, factor: 0.5 }], roce, unmapped);
    expect(run.node(2).findings).toMatchObject([{ farEnd: 'port swp2 of leaf0-rail3' }]);
    expect(run.fabric).toMatchObject([{ code: 'fabric.uplink', leaf: 'leaf2-rail0', rail: 0 }]);
  });

  test('shows two swapped cables', async () => {
    const run = await fleet([{ kind: 'swapped-cables', node: 3, rail: 4 }], { ...roce, nodesPerLeaf: 6 }, unmapped);
    expect(
      run.nodes.flatMap(({ name, findings }) => findings.map(({ code, rail }) => `${name} ${code} ${rail}`)),
    ).toEqual(['gpu0003 rdma.miswired 4', 'gpu0003 rdma.miswired 5']);
  });

  test("reads lldpd's output, and believes no interface with two neighbours", () => {
    const text = readFileSync('test/fixtures/formats/lldp/one-neighbour.txt', 'utf8');
    expect(parseLldp(text).neighbours).toEqual([{ interface: 'ens1np0', switch: 'leaf3.example', port: 'swp17' }]);
    expect(parseLldp(text + text).neighbours).toEqual([]);
  });
});
