import { expect, test } from 'vitest';
import { CATALOGUE } from '../../server/engine/catalogue.ts';
import { applyJudgement, EMPTY_RECORD } from '../../server/engine/verdict/record.ts';
import { verdictOf } from '../../server/engine/verdict/status.ts';
import { AgentError } from '../../shared/agent-api.ts';
import { DAY_MS, manualClock } from '../support/clock.ts';
import { simulate } from '../support/in-process.ts';

const HEALTHY = { nodes: 4 };
const SLOW = { nodes: 4, faults: [{ kind: 'slow-nic', node: 1, rail: 3, factor: 0.5 }] };
const unreachable = (agent, name) =>
  name === 'gpu0001' ? { ...agent, probe: () => Promise.reject(new AgentError('unreachable', 'down')) } : agent;

const firstRuns = new Map();

/** Many tests start from the same first run. */
async function recordsAfter(scenario) {
  if (!firstRuns.has(scenario)) firstRuns.set(scenario, await simulate(scenario));
  return structuredClone(firstRuns.get(scenario).records);
}

function cancelAt(stage) {
  const controller = new AbortController();
  return {
    signal: controller.signal,
    journal: { addRound: (round) => round.stage === stage && controller.abort(), addAttempt() {} },
  };
}

test('an untested node is not accepted, and is denied only where the site asks', () => {
  const verdict = (gateRequires) =>
    verdictOf('n', EMPTY_RECORD, { nowMs: 0, simulated: false, scope: 'fleet', gateRequires });
  expect(verdict('not-failed')).toMatchObject({ status: 'untested', accepted: false, gate: 'allow' });
  expect(verdict('accepted').gate).toBe('deny');
});

test('a pass expires with time, and a failure does not', async () => {
  const clock = manualClock();
  const run = await simulate(SLOW, { clock });
  clock.advance(30 * DAY_MS - 1);
  expect(run.node(2).status).toBe('pass');
  clock.advance(1);
  expect([run.node(1), run.node(2)]).toMatchObject([
    { status: 'fail', gate: 'deny' },
    { status: 'expired', accepted: false, gate: 'allow' },
  ]);
});

test('a replaced part expires a pass, until everything has run again', async () => {
  const editMachine = (machine) => ({
    ...machine,
    gpus: machine.gpus.map((gpu, i) => (i === 0 ? { ...gpu, uuid: `${gpu.uuid}f` } : gpu)),
  });
  const records = await recordsAfter(HEALTHY);
  expect((await simulate(HEALTHY, { records, plan: 'quick' })).node(1).status).toBe('pass');
  const quick = await simulate(HEALTHY, { records, editMachine, plan: 'quick' });
  expect(quick.node(1)).toMatchObject({ status: 'expired', reason: expect.stringMatching(/GPU 0000:\S+ changed/) });
  expect((await simulate(HEALTHY, { records: quick.records, editMachine })).node(1).status).toBe('pass');
});

test('the quick plan earns a pass only where the profile says so', async () => {
  expect((await simulate(HEALTHY, { plan: 'quick' })).node(1)).toMatchObject({
    status: 'inconclusive',
    unmeasured: expect.arrayContaining([{ check: 'nccl.all-nodes', reason: 'it needs a run with the standard plan' }]),
  });
  expect(
    (await simulate(HEALTHY, { plan: 'quick', profile: { extends: 'h800-sxm', plan: 'quick' } })).notPassed,
  ).toEqual({});
});

test.each([
  ['an unreachable agent', HEALTHY, { wrapAgent: unreachable }],
  ['a retest with no partner', { nodes: 1 }, {}],
  ['a profile that omits the check', HEALTHY, { profile: { gpus: { count: 0 } } }],
  ['a profile that omits the rail', HEALTHY, { profile: { gpus: { count: 8 }, rdma: { ports: 0 } } }],
  ['a cancelled run', HEALTHY, cancelAt('all-nodes')],
])('a failure survives %s', async (_, scenario, options) => {
  const records = await recordsAfter(SLOW);
  expect((await simulate(scenario, { records, ...options })).node(1)).toMatchObject({
    status: 'fail',
    findings: expect.arrayContaining([expect.objectContaining({ code: 'rail.bandwidth' })]),
  });
});

test('a failure on rail 0 is not cleared by a profile that measures no port', async () => {
  const { records } = await simulate({ nodes: 4, faults: [{ kind: 'slow-nic', node: 1, rail: 0, factor: 0.5 }] });
  expect((await simulate(HEALTHY, { records, profile: { gpus: { count: 8 } } })).node(1).status).toBe('fail');
});

test('a passing retest clears a failure', async () => {
  const records = await recordsAfter(SLOW);
  expect((await simulate(HEALTHY, { records })).node(1)).toMatchObject({ status: 'pass', findings: [] });
});

test('a node that passed is not accepted by a run that cannot reach it', async () => {
  const records = await recordsAfter(HEALTHY);
  expect((await simulate(HEALTHY, { records, wrapAgent: unreachable })).notPassed).toEqual({
    gpu0001: 'inconclusive agent.unreachable',
  });
});

test('a cancelled run keeps confirmed faults, and changes nothing else', async () => {
  const run = await simulate(SLOW, cancelAt('all-nodes'));
  expect(run.nodes.map(({ status }) => status)).toEqual(['fail', 'untested', 'untested', 'untested']);
  const records = await recordsAfter(HEALTHY);
  expect((await simulate(SLOW, { records, ...cancelAt('retest') })).notPassed).toEqual({});
});

test('a profile that requires nothing accepts nothing', async () => {
  expect((await simulate(HEALTHY, { profile: {} })).node(1)).toMatchObject({
    status: 'inconclusive',
    reason: expect.stringContaining('requires nothing'),
  });
});

test("a node keeps the site's profile when a later run names none", async () => {
  const { records } = await simulate(HEALTHY, { profile: { name: 'site', extends: 'h800-sxm' } });
  expect((await simulate(HEALTHY, { records })).node(1)).toMatchObject({ status: 'pass', profile: 'site' });
});

test('tested and new nodes with one built-in profile are paired with each other', async () => {
  const { records } = await simulate({ nodes: 1 });
  expect((await simulate({ nodes: 2 }, { records })).notPassed).toEqual({});
});

test('a node that failed by comparison is not cleared by a retest with too few nodes to compare', async () => {
  const faults = [{ kind: 'slow-nvlink', node: 1, factor: 0.3 }];
  const { records } = await simulate({ nodes: 6, faults });
  expect((await simulate({ nodes: 3, faults }, { records })).node(1).status).toBe('fail');
  expect((await simulate({ nodes: 3 }, { records })).node(1).status).toBe('pass');
});

test('a missing GPU fails, and stays failed, under a profile that states no count', async () => {
  const profile = { extends: 'pcie-gpu' };
  const short = { nodes: 3, faults: [{ kind: 'missing-gpu', node: 1, rail: 4 }] };
  for (const { records } of [await simulate({ nodes: 3 }, { profile }), await simulate(short)]) {
    expect((await simulate(short, { records, profile })).notPassed).toEqual({ gpu0001: 'fail gpu.count' });
  }
});

test('ports that were wrongly taken for the fabric stop counting once the profile says which are', async () => {
  const scenario = { nodes: 2, faults: [{ kind: 'port-down', node: 1, rail: 7 }] };
  const { records } = await simulate(scenario);
  const profile = { extends: 'h800-sxm', rdma: { ports: 2, names: ['mlx5_0', 'mlx5_3'] } };
  expect((await simulate(scenario, { records, profile })).notPassed).toEqual({});
});

test('a doubt that a hard test left is not wiped by a lighter run, and denies nothing', async () => {
  const { records } = await simulate({ nodes: 2 });
  const bar = { figure: 'seconds', basis: 'profile', value: 3600 };
  const doubt = {
    check: 'burn-in',
    part: { kind: 'node' },
    result: 'error',
    findings: [],
    cause: { kind: 'other', text: 'wrong data' },
    bar,
    run: 'a',
    atMs: Date.now(),
  };
  records.get('gpu0001').outcomes.push(doubt);
  expect((await simulate({ nodes: 2 }, { records })).node(1)).toMatchObject({ status: 'inconclusive', gate: 'allow' });
});

test("a cancelled run's fault on one rail erases nothing of the others", async () => {
  const records = await recordsAfter(SLOW);
  const before = records.get('gpu0001');
  const failure = before.outcomes.find(({ result }) => result === 'fail');
  const judged = {
    node: 'gpu0001',
    profile: before.profile,
    components: [],
    outcomes: [{ ...failure, part: { kind: 'rail', rail: 5 } }],
  };
  const { outcomes } = applyJudgement(CATALOGUE, before, judged, { run: 'b', atMs: Date.now(), cancelled: true });
  expect(outcomes.filter(({ result }) => result === 'fail').map(({ part }) => part.rail)).toEqual([3, 5]);
  expect(outcomes).toHaveLength(before.outcomes.length);
});
