import fc from 'fast-check';
import { expect, test } from 'vitest';
import { allNodesOutcomeOf } from '../../server/deliveries/all-nodes.ts';
import { termsAfter } from '../../server/deliveries/terms.ts';
import { MIN_NODES_A_GROUP, spreadOver } from '../../server/engine/benchmarks/nccl-all-nodes/groups.ts';
import { builtInProfile } from '../../server/profiles/resolve.ts';
import { range } from '../../shared/collections.ts';
import { MAX_RANKS } from '../../shared/collectives.ts';
import { compressHostlist, expandHostlist } from '../../shared/hostlist.ts';
import { fleetOf } from '../support/fleet.ts';
import { onWorkersOf, profileOf, simulate } from '../support/in-process.ts';
import { checkedRestOf } from '../support/openapi.ts';

const limitedTo = (maxRanks, more = {}) => ({
  name: 'site',
  extends: 'h800-sxm',
  nccl: { allNodes: { maxRanks, minShare: 0.75, ...more } },
});
const twelveInTwo = (faults, options = {}) =>
  simulate(
    { nodes: 12, nodesPerLeaf: 6, faults },
    { profile: limitedTo(48), options: { only: ['nccl.all-nodes'] }, ...options },
  );
const groupsIn = ({ attempts }, number) =>
  attempts
    .filter(({ stage, task }) => stage === 'all-nodes' && task.group.number === number)
    .map(({ round, task }) => ({ round, nodes: compressHostlist(task.members.map(({ node }) => node)) }));
const notClearIn = ({ records }) =>
  Object.fromEntries(
    [...records].flatMap(([node, { outcomes }]) => {
      const { result, findings } = outcomes.find(({ check }) => check === 'nccl.all-nodes');
      return result === 'pass' ? [] : [[node, findings[0]?.code ?? result]];
    }),
  );
const [ODD, EVEN] = ['gpu[0001,0003,0005,0007,0009,0011]', 'gpu[0002,0004,0006,0008,0010,0012]'];

test('the groups are the fewest that fit, even, and have each node once', () => {
  const sizes = [fc.integer({ min: 2, max: 300 }), fc.integer({ min: MIN_NODES_A_GROUP, max: 100 })];
  const property = fc.property(...sizes, (count, size) => {
    const groups = spreadOver(range(count), size);
    const lengths = groups.map(({ length }) => length);
    expect(groups).toHaveLength(Math.ceil(count / size));
    expect(groups.flat().sort((a, b) => a - b)).toEqual(range(count));
    expect(Math.max(...lengths)).toBeLessThanOrEqual(Math.min(size, Math.min(...lengths) + 1));
    expect(Math.min(...lengths)).toBeGreaterThan(1);
  });
  fc.assert(property, { seed: 1 });
});

test('a limit that agents would refuse, or that leaves no room for a group, is refused', () => {
  expect(() => profileOf(limitedTo(MAX_RANKS + 1))).toThrow(/maxRanks/);
  expect(() => profileOf(limitedTo(31))).toThrow(/maxRanks.*at least 32/s);
});

test('[long] past the limit, all nodes pass in one round of groups that each cross the spine', async () => {
  const run = await twelveInTwo([]);
  const [{ round }] = groupsIn(run, 1);
  expect([groupsIn(run, 1), groupsIn(run, 2)]).toEqual([[{ round, nodes: ODD }], [{ round, nodes: EVEN }]]);
  expect([notClearIn(run), run.fabric]).toEqual([{}, []]);
});

test.each([
  ['hang', 'nccl.hang'],
  ['slow', 'nccl.all-rails-bandwidth'],
])('[long] a %s in one group is put down to its node, and the other group runs only once', async (symptom, code) => {
  const run = await twelveInTwo([{ kind: 'at-scale', node: 7, minNodes: 3, symptom }]);
  expect([notClearIn(run), run.fabric]).toEqual([{ gpu0007: code }, []]);
  expect(groupsIn(run, 2)).toHaveLength(1);
  expect(groupsIn(run, 1).map(({ nodes }) => nodes)).toContain('gpu[0001,0003,0005,0009,0011]');
});

test('[long] a fault that no node explains holds up its own group, and names it', async () => {
  const run = await twelveInTwo([{ kind: 'at-scale', node: 7, minNodes: 6, symptom: 'error' }]);
  expect(run.fabric).toMatchObject([
    { code: 'fabric.all-nodes', nodes: expandHostlist(ODD), message: expect.stringContaining('group 1/2 of 6 nodes') },
  ]);
  expect(Object.keys(notClearIn(run))).toEqual(expandHostlist(ODD));
});

test('[long] a node that drops out changes only its own group', async () => {
  const wrapHost = onWorkersOf('gpu0003', async (request, call, worker) => {
    const end = await worker.request(request, call);
    return request.ranks > 8 ? { ...end, ending: 'died', text: 'killed' } : end;
  });
  const run = await twelveInTwo([], { wrapHost });
  expect(notClearIn(run)).toEqual({ gpu0003: 'nccl.worker' });
  expect(groupsIn(run, 2)).toMatchObject([{ nodes: EVEN }]);
});

test('[long] a delivery that ran in groups can be signed, and it and its report say how it ran', async () => {
  const { call, get, ended } = await checkedRestOf(await fleetOf({ nodes: 6, nodesPerLeaf: 3 }));
  const terms = { nodes: 'gpu[0001-0006]', profile: limitedTo(32), agreeProvisional: true, minAllNodesGBps: 160 };
  await call('POST', '/v1/deliveries', { name: 'd', ...terms });
  const { id } = await ended((await call('POST', '/v1/deliveries/d/runs', {})).body.id);
  const { state, conditions, allNodes } = await get('/v1/deliveries/d');
  expect([state, allNodes]).toMatchObject(['ready', { nodeCount: 6, groups: 2 }]);
  expect(conditions.find((each) => each.id === 'all-nodes').text).toMatch(/^6 nodes in 2 groups .* slowest group/);
  expect(await get(`/v1/runs/${id}/report?format=html`)).toContain('3 nodes together, as group 2 of 2');

  const judged = async (profile) => (await call('POST', `/v1/runs/${id}/judge`, { profile })).body;
  expect((await judged(terms.profile)).changes).toEqual([]);
  expect((await judged(limitedTo(48))).nodes[0]).toMatchObject({ reason: expect.stringContaining('maxRanks') });
  expect((await call('POST', '/v1/deliveries/d/sign', {})).body.state).toBe('signed');
});

test('a delivery of 16,384 nodes needs every group, and is judged by its worst', () => {
  const nodes = expandHostlist('gpu[00001-16384]');
  const groups = spreadOver(nodes, MAX_RANKS / 8).map((members, index) => ({
    hostlist: compressHostlist(members),
    nodeCount: members.length,
    group: { number: index + 1, count: 2 },
    busbwGBps: 360,
  }));
  expect(groups.map(({ nodeCount, hostlist }) => [nodeCount, hostlist.split(',').length])).toEqual([
    [8192, 7],
    [8192, 7],
  ]);
  const terms = termsAfter({ nodes, profile: builtInProfile('h800-sxm'), minAllNodesGBps: 330 });
  const accepted = nodes.map((name) => ({ name, keptOut: false }));
  const tested = new Set(nodes);
  const runOf = (results) => ({
    summary: { id: 'r', state: 'done' },
    tested: () => tested,
    groupFigures: () => [],
    together: () => results,
    fabric: () => [],
  });
  const after = (...runs) =>
    allNodesOutcomeOf({ terms, runs: runs.map(runOf), accepted, isUnchangedSince: () => true });
  const [first, second] = groups;
  const slow = { ...first, busbwGBps: 300 };

  expect(after(groups)).toMatchObject({ state: 'met', allNodes: { nodeCount: 16_384, groups: 2 } });
  expect(after([slow, second])).toMatchObject({ state: 'failed', allNodes: { busbwGBps: 300 } });
  expect(after([{ ...slow, symptom: 'slow' }, first, second]).state).toBe('met');
  expect(after([{ ...first, symptom: 'hang', busbwGBps: null }, second]).state).toBe('open');
  expect(after([second]).state).toBe('open');
  expect(after([first], [second]).state).toBe('open');
  expect(after(groups.map(({ group: _, ...ofOneProfile }) => ofOneProfile)).state).toBe('open');
  expect(after(groups, [slow, { ...second, hostlist: 'gpu[16383-16384]' }]).state).toBe('open');
});
