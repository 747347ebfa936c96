import { expect, onTestFinished, test } from 'vitest';
import { allNodesOutcomeOf } from '../../server/deliveries/all-nodes.ts';
import { checkSerials } from '../../server/deliveries/serials.ts';
import { termsAfter } from '../../server/deliveries/terms.ts';
import { builtInProfile } from '../../server/profiles/resolve.ts';
import { htmlOf } from '../../server/web/report-page.tsx';
import { expandHostlist } from '../../shared/hostlist.ts';
import { DAY_MS, manualClock } from '../support/clock.ts';
import { printing, vendorCsvOf } from '../support/deliveries.ts';
import { fleetOf } from '../support/fleet.ts';
import { checkedRestOf } from '../support/openapi.ts';
import { createSandbox } from '../support/processes.ts';

const AGREED = { profile: 'h800-sxm', agreeProvisional: true };

async function deliveryOn(scenario, terms, options = {}) {
  const fleet = await fleetOf(scenario, options);
  const rest = await checkedRestOf(fleet);
  const path = '/v1/deliveries/d';
  expect((await rest.call('POST', '/v1/deliveries', { name: 'd', ...terms })).status).toBe(201);
  return {
    ...rest,
    env: { GPUGATE_URL: fleet.url, GPUGATE_TOKEN: fleet.adminToken },
    status: () => rest.get(path),
    amend: async (change) => (await rest.call('PATCH', path, change)).body,
    sign: (body = {}) => rest.call('POST', `${path}/sign`, body),
    async runIt(body = {}) {
      await rest.ended((await rest.call('POST', `${path}/runs`, body)).body.id);
      return rest.get(path);
    },
    repaired: async (node, body) =>
      rest.ended((await rest.call('POST', `/v1/nodes/${node}/repaired`, body)).body.run.id),
  };
}

const unmet = ({ conditions }) =>
  conditions.filter(({ state }) => state !== 'met').map(({ id, state }) => `${id} ${state}`);

test('[long] signing needs agreed limits, the floor, and an all-node run after the last repair; then nothing changes it', async () => {
  const clock = manualClock();
  const { call, get, run, status, amend, sign, runIt, repaired } = await deliveryOn(
    { nodes: 3 },
    { nodes: 'gpu[0001-0003]', profile: 'h800-sxm' },
    { clock },
  );
  expect(unmet(await runIt())).toEqual(['limits open']);
  expect((await sign()).body.detail).toContain('provisional limits');

  expect((await amend({ agreeProvisional: true })).state).toBe('ready');
  expect(await amend({ minAllNodesGBps: 400 })).toMatchObject({
    state: 'refused',
    reasons: [expect.stringContaining('below the agreed floor of 400')],
  });
  await amend({ minAllNodesGBps: 160 });

  clock.advance(1000);
  await repaired('gpu0002', { note: 'reseated a cable' });
  await run({ nodes: 'gpu[0001-0002]' });
  expect((await status()).reasons).toEqual(['no run has had all nodes together since gpu0002 was repaired']);
  await runIt();
  const signed = (await sign()).body;
  expect(signed).toMatchObject({ state: 'signed', todo: [] });
  expect(signed.terms.amendments.map(({ changes }) => changes)).toEqual([
    [{ what: 'profile.provisional', before: expect.stringContaining('nvlink.links'), after: '' }],
    [{ what: 'minAllNodesGBps', before: null, after: '400' }],
    [{ what: 'minAllNodesGBps', before: '400', after: '160' }],
  ]);
  const report = await get('/v1/deliveries/d/report?format=json');
  expect(htmlOf(report)).toMatch(
    /Terms amended.*3 times: profile.provisional, all-node floor in GB\/s.*Parts to repair/s,
  );

  clock.advance(40 * DAY_MS);
  await run({ nodes: 'gpu0001', profile: 'h100-sxm' });
  expect((await get('/v1/nodes/gpu0001')).status).toBe('fail');
  expect(await status()).toEqual(signed);
  expect(await get('/v1/deliveries/d/report?format=json')).toEqual(report);
  for (const [method, path] of [
    ['PATCH', ''],
    ['DELETE', ''],
    ['POST', '/runs'],
    ['POST', '/sign'],
  ])
    expect((await call(method, `/v1/deliveries/d${path}`, {})).status).toBe(409);
  expect((await get('/v1/runs/d/diff/latest')).statuses).toEqual([{ node: 'gpu0001', before: 'pass', after: 'fail' }]);
});

test('a signature that names a revision is refused once the terms or the grounds have changed', async () => {
  const { call, amend, sign, runIt, status } = await deliveryOn({ nodes: 2 }, { nodes: 'gpu[0001-0002]', ...AGREED });
  const read = await runIt();
  expect(read.todo).toEqual([`Sign it: gpugate delivery sign d --revision ${read.revision} --by NAME`]);
  const waiver = { nodes: 'gpu0001', codes: ['rail'], author: 'a', reason: 'r', expiresAt: '2999-01-01T00:00:00Z' };
  for (const change of [() => amend({ minAccepted: 1 }), () => call('POST', '/v1/waivers', waiver), runIt]) {
    const { revision } = await status();
    await change();
    expect(await sign({ revision })).toMatchObject({
      status: 409,
      body: { detail: expect.stringContaining('read its status again') },
    });
  }
  const { revision } = await status();
  expect((await sign({ revision })).body).toMatchObject({ state: 'signed', revision });
});

test.each(['standard', 'burn-in'])(
  '[long] the last run that is advised keeps a burn-in, under a profile whose plan is %s',
  async (plan) => {
    const profile = { name: 'site', extends: 'h800-sxm', plan, burnIn: { minHours: 0.01 } };
    const terms = { nodes: 'gpu[0001-0002]', ...AGREED, profile, plan: 'burn-in', durationSeconds: 60 };
    const { amend, runIt } = await deliveryOn({ nodes: 2 }, terms);
    await runIt();
    const advice = (await amend({ minAllNodesGBps: 900 })).todo.at(-1);
    const { nodes } = await runIt({ plan: /--plan (\S+)/.exec(advice)?.[1] });
    expect(nodes.map(({ standing }) => standing)).toEqual(['accepted', 'accepted']);
    expect(advice).toContain('--plan standard');
  },
);

test('[long] a wrong serial counts against it until a repair names the substitute, and terms may do without some nodes', async () => {
  const vendorCsv = vendorCsvOf(4).replace('SIM0000025', 'ORDERED001');
  const { status, amend, runIt, repaired, get } = await deliveryOn({ nodes: 3 }, { vendorCsv, ...AGREED });
  expect((await status()).state).toBe('pending');
  const first = await runIt();
  expect([first.state, ...first.nodes.map(({ standing }) => standing)]).toEqual([
    'refused',
    'accepted',
    'wrong-parts',
    'accepted',
    'missing',
  ]);
  expect(first.todo.join()).toContain('gpugate repaired gpu0002 --replaced ORDERED001=SERIAL');
  expect((await amend({ minAccepted: 2 })).state).toBe('ready');
  expect(await get('/v1/deliveries/d/report?format=junit')).toContain('failures="0" errors="0" skipped="2"');
  expect((await amend({ minAccepted: 3 })).state).toBe('refused');

  await repaired('gpu0002', { note: 'another matter' });
  expect((await status()).nodes[1].standing).toBe('wrong-parts');
  await repaired('gpu0002', { note: 'approved', substitutions: [{ from: 'ordered001', to: 'SIM0000025' }] });
  expect(await runIt()).toMatchObject({
    state: 'ready',
    substitutions: [{ listed: 'ORDERED001', found: 'SIM0000025' }],
  });
});

test('[long] a waiver counts until it expires, and a standard run is no burn-in', async () => {
  const clock = manualClock();
  const scenario = { nodes: 4, faults: [{ kind: 'slow-nic', node: 2, rail: 3, factor: 0.5 }] };
  const { call, get, status, amend, runIt } = await deliveryOn(
    scenario,
    { nodes: 'gpu[0001-0004]', ...AGREED },
    { clock },
  );
  expect((await runIt()).state).toBe('refused');
  const { findings, unmeasured } = await get('/v1/nodes/gpu0002');
  const codes = [...findings.map(({ code }) => code), ...unmeasured.map(({ check }) => check)];
  const expiresAt = new Date(clock.nowMs() + DAY_MS).toISOString();
  await call('POST', '/v1/waivers', {
    nodes: 'gpu0002',
    codes,
    author: 'Purchasing',
    reason: 'a cable is on order',
    expiresAt,
  });
  expect(await status()).toMatchObject({ state: 'ready', waivers: [{ author: 'Purchasing' }] });
  expect((await status()).conditions[1].text).toContain('3 nodes together (without gpu0002, by waiver)');
  expect(await get('/v1/deliveries/d/report')).toMatch(/1 verdict rests on a waiver[\s\S]*a cable is on order/);

  expect((await amend({ plan: 'burn-in' })).nodes[0]).toMatchObject({
    standing: 'pending',
    reason: expect.stringContaining('burn-in'),
  });
  await amend({ plan: 'standard' });
  clock.advance(DAY_MS);
  expect((await status()).state).toBe('refused');
});

test('a good all-node run no longer counts once the software has changed', async () => {
  const edits = {};
  const { runIt } = await deliveryOn(
    { nodes: 3 },
    { nodes: 'gpu[0001-0003]', ...AGREED },
    { wrapHost: printing(edits) },
  );
  expect((await runIt()).state).toBe('ready');
  edits.gpu0001 = edits.gpu0002 = (text) => text.replace(/<vbios_version>[^<]*/g, '<vbios_version>97.00');
  expect((await runIt({ nodes: 'gpu[0001-0002]' })).reasons).toEqual([
    'no run has had all nodes together since parts or software of gpu[0001-0002] changed',
  ]);
});

test('an all-node run counts only if it had every node, and nothing since has cast doubt on the fabric', () => {
  const runOf = (id, hostlist, group = {}, fabric = []) => ({
    summary: { id, state: 'done' },
    tested: () => new Set(expandHostlist(hostlist)),
    groupFigures: () => [],
    together: () => [{ hostlist, nodeCount: 2, busbwGBps: 360, ...group }],
    fabric: () => fabric,
  });
  const terms = termsAfter({ nodes: ['n1', 'n2', 'n3'], profile: builtInProfile('h800-sxm'), minAllNodesGBps: 330 });
  const accepted = terms.nodes.map(({ name }) => ({ name, keptOut: false }));
  const stateAfter = (...runs) => allNodesOutcomeOf({ terms, runs, accepted, isUnchangedSince: () => true }).state;
  const [all, retest] = [runOf('all', 'n[1-3]'), runOf('retest', 'n[1-2]')];
  const uplink = runOf('uplink', 'n[2-3]', {}, [{ code: 'fabric.uplink', severity: 'fail' }]);
  expect(stateAfter(all, retest)).toBe('met');
  expect(stateAfter(runOf('without', 'n[1-3]', { hostlist: 'n[1-2]' }))).toBe('open');
  expect(stateAfter(all, uplink, retest)).toBe('failed');
  expect(stateAfter(all, uplink, runOf('again', 'n[1-3]'))).toBe('met');
  expect(stateAfter(all, runOf('slow', 'n[1-2]', { busbwGBps: 200 }))).toBe('open');
  expect(stateAfter(all, runOf('worse', 'n[1-3]', { busbwGBps: 200 }))).toBe('failed');
});

test('terms that cannot be met are refused, and nothing is stored', async () => {
  const { call, get } = await deliveryOn({ nodes: 1 }, { nodes: 'other[1-2]', ...AGREED });
  for (const [terms, status, cause] of [
    [{ name: 'd' }, 409, 'already a delivery'],
    [{ name: '../x' }, 400, 'a name has'],
    [{ nodes: undefined }, 422, 'needs the nodes'],
    [{ vendorCsv: 'node\nn1' }, 422, 'not both'],
    [{ minAccepted: 3 }, 422, 'only 2 are expected'],
    [{ plan: 'quick' }, 422, 'at least the standard plan'],
    [{ profile: 'lab-100g', plan: 'burn-in' }, 422, 'a burn-in needs a profile with GPUs'],
    [{ profile: { name: 'p', extends: 'h800-sxm', plan: 'burn-in' }, durationSeconds: 60 }, 422, 'asks for 86400 s'],
    [{ durationSeconds: 60 }, 422, 'only for the burn-in'],
    [{ profile: 'lab-100g', minAllNodesGBps: 10 }, 422, 'a profile with GPUs'],
  ])
    expect(await call('POST', '/v1/deliveries', { name: 'e', nodes: 'n[1-2]', ...AGREED, ...terms })).toMatchObject({
      status,
      body: { detail: expect.stringContaining(cause) },
    });
  expect((await call('POST', '/v1/deliveries/d/runs', {})).body.detail).toContain('has joined yet');
  expect((await call('POST', '/v1/deliveries/d/runs', { nodes: 'gpu0001' })).body.detail).toContain(
    'does not include gpu0001',
  );
  expect(await get('/v1/deliveries/d/report')).toContain('Not accepted: no verdict yet');
  expect((await call('DELETE', '/v1/deliveries/d')).status).toBe(204);
  expect(await get('/v1/deliveries')).toEqual({ deliveries: [] });
});

test('a repair approves the part that was fitted for it, and no later swap', () => {
  const reading = (at, ...serials) => ({
    at,
    parts: () => serials.map((serial, slot) => ({ kind: 'gpu', slot: String(slot), serial })),
  });
  const listed = ['A000', 'B000'].map((value) => ({ kind: 'gpu', value }));
  const repairs = [{ at: '2', by: 'x', substitutions: [] }];
  const check = (...readings) => checkSerials('n', listed, readings, repairs);
  const repairedOnce = [reading('1', 'A000', 'B000'), reading('2', 'A000', 'C000')];
  expect(check(...repairedOnce)).toMatchObject({ notFound: [], substitutions: [{ listed: 'B000', found: 'C000' }] });
  expect(check(...repairedOnce, reading('3', 'D000', 'C000')).notFound).toEqual(['A000']);
  expect(check(reading('1', 'X000', 'B000'), reading('2', 'Y000', 'C000')).notFound).toEqual(['A000']);
  expect(check(reading('1', null, null))).toMatchObject({ notFound: [], unreadable: ['A000', 'B000'] });
});

test('[long] links that were inferred are provisional until agreed, and then hold', async () => {
  const { call, run, amend, sign, runIt } = await deliveryOn(
    { machine: 'l40s', nodes: 2 },
    { nodes: 'gpu[0001-0002]', profile: 'l40s' },
  );
  expect((await amend({ agreeProvisional: true })).detail).toContain('have not shown rdma.ports');
  expect(unmet(await runIt())).toEqual(['limits open']);
  expect((await sign()).body.detail).toContain('inferred from the fleet: 8 GPUs and 2 fabric ports of 200 Gb/s');

  const { terms } = await amend({ agreeProvisional: true });
  expect([terms.profile.rdma, terms.profile.inferred]).toEqual([{ ports: 2, rateGbps: 200 }, undefined]);
  expect(unmet(await runIt())).toEqual([]);

  await amend({
    profile: { name: 'ordered', extends: 'l40s', rdma: { ports: 2, rateGbps: 400 } },
    agreeProvisional: true,
  });
  expect((await runIt()).accepted).toBe(false);

  await run({ nodes: 'gpu[0001-0002]', profile: 'l40s' });
  const { body } = await call('POST', '/v1/deliveries', { name: 'unnamed', nodes: 'gpu[0001-0002]' });
  expect([body.terms.profile.name, unmet(body)]).toEqual(['l40s', ['limits open']]);
});

test('[long] a bad path that every pair once showed is not lost by an ordinary run', async () => {
  const faults = [{ kind: 'bad-path', node: 2, other: 8, rail: 5, factor: 0.5 }];
  const { runIt } = await deliveryOn({ nodes: 12, nodesPerLeaf: 4, faults }, { nodes: 'gpu[0001-0012]', ...AGREED });
  const first = await runIt({ pairs: 'all' });
  expect(first.state).not.toBe('ready');
  expect((await runIt()).state).toBe(first.state);
});

test('[long] a run of a signed delivery is wrong usage, and one whose nodes have not joined is no verdict', async () => {
  const sandbox = createSandbox();
  onTestFinished(sandbox.close);
  const { env, call, runIt, sign } = await deliveryOn({ nodes: 2 }, { nodes: 'gpu[0001-0002]', ...AGREED });
  await runIt();
  expect((await sign()).body.state).toBe('signed');
  expect(await sandbox.run(['delivery', 'run', 'd'], env)).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/was signed at .* takes no more runs.*gpugate run/),
  });
  await call('POST', '/v1/deliveries', { name: 'later', nodes: 'gpu0009', ...AGREED });
  expect(await sandbox.run(['delivery', 'run', 'later'], env)).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('has joined yet'),
  });
});

test("[long] a run under the delivery's own file counts once its limits are agreed, unless it missed one of them", async () => {
  const profile = {
    name: 'own',
    extends: 'h800-sxm',
    gpus: { minMatrixTFLOPS: 650 },
    provisional: ['gpus.minMatrixTFLOPS'],
  };
  const { run, amend, status } = await deliveryOn(
    { nodes: 3, faults: [{ kind: 'slow-gpu', node: 2, rail: 0, factor: 0.93 }] },
    { nodes: 'gpu[0001-0003]', profile, minAccepted: 2 },
  );
  expect((await run({ nodes: 'gpu[0001-0003]', profile })).accepted).toBe(true);
  const reasonsIn = ({ nodes }) => nodes.map(({ reason }) => reason);
  const expected = [
    undefined,
    expect.stringMatching(/^gpu.matrix passed only while its limits were provisional/),
    undefined,
  ];
  expect((await amend({ agreeProvisional: true })).nodes[1].reason).toEqual(expected[1]);
  await run({ nodes: 'gpu0001,gpu0003', profile });
  const after = await status();
  expect([reasonsIn(after), after.state]).toEqual([expected, 'ready']);
});

test('[long] a burn-in counts across lesser runs, but not without a partner, and a run that would discard it says so', async () => {
  const terms = { ...AGREED, nodes: 'gpu[0001-0002]', plan: 'burn-in', durationSeconds: 20, pairs: 'all' };
  const { call, run, runIt, status, ended } = await deliveryOn({ nodes: 2 }, terms);
  await runIt({ plan: 'standard' });
  const { profile } = (await status()).terms;
  await run({ nodes: 'gpu0001', profile, plan: 'burn-in', durationSeconds: 20, only: ['burn-in'] });
  expect((await status()).nodes[0].reason).toBe('it had no partner in its burn-in');

  expect((await runIt()).state).toBe('ready');
  await run({ nodes: 'gpu[0001-0002]', profile: 'h800-sxm' });
  await run({ nodes: 'gpu0001', retest: true, plan: 'quick' });
  expect(await status()).toMatchObject({ state: 'ready', burnIn: { nodeCount: 2, leastSeconds: 20 } });

  const other = { nodes: 'gpu[0001-0002]', profile: { name: 'other', extends: 'h800-sxm' }, plan: 'quick' };
  const discards = expect.stringContaining('the passed burn-in of gpu[0001-0002]');
  expect((await call('POST', '/v1/runs/preview', other)).body.discards).toEqual(discards);
  const started = (await call('POST', '/v1/runs', other)).body;
  expect(started.discards).toEqual(discards);
  await ended(started.id);
  expect((await status()).burnIn.nodeCount).toBe(0);
});

test('[long] every pair is a term that a run of fewer pairs does not meet', async () => {
  const { run, runIt, status } = await deliveryOn({ nodes: 4 }, { ...AGREED, nodes: 'gpu[0001-0004]', pairs: 'all' });
  await run({ nodes: 'gpu[0001-0004]', profile: 'h800-sxm' });
  expect(unmet(await status())).toEqual(['pairs open']);
  expect((await runIt()).state).toBe('ready');
});
