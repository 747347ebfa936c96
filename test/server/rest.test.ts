import { expect, onTestFinished, test } from 'vitest';
import { startServer } from '../../server/server.ts';
import { runSchema } from '../../shared/verdict.ts';
import { DAY_MS, manualClock } from '../support/clock.ts';
import { fleetOf, pairGate, restOf, silent } from '../support/fleet.ts';

const SLOW = { nodes: 4, faults: [{ kind: 'slow-nic', node: 2, rail: 3, factor: 0.5 }] };

test('a run gives verdicts, a gate, metrics, and the raw output behind a finding', async () => {
  const clock = manualClock();
  const { call, get, run } = await fleetOf(SLOW, { clock });
  expect((await get('/v1/nodes')).nodes.map(({ status }) => status)).toEqual(Array(4).fill('untested'));

  const result = runSchema.parse(await run({ nodes: 'gpu[0001-0004]' }));
  expect(result).toMatchObject({
    state: 'done',
    accepted: false,
    simulated: true,
    pairRounds: 9,
    reasons: ['1 node failed: gpu0002'],
  });
  expect((await get('/v1/nodes')).nodes).toEqual(result.nodes);
  expect(await get('/v1/nodes/gpu0002')).toMatchObject({
    status: 'fail',
    accepted: false,
    gate: 'deny',
    profile: 'h800-sxm',
    simulated: true,
  });
  expect(await get('/v1/nodes/gpu0002/gate')).toMatch(/^deny rail\.bandwidth: mlx5_5:1 [^\n]+\n$/);
  expect([await get('/v1/nodes/gpu0001/gate'), await get('/v1/nodes/stranger/gate')]).toEqual(['allow\n', 'allow\n']);
  expect(await get('/metrics')).toContain('gpugate_nodes{status="fail",simulated="true"} 1');
  expect((await get('/v1/runs')).runs).toMatchObject([{ id: result.id, state: 'done' }]);

  const [finding] = result.nodes[1].findings;
  const attempt = await get(`/v1/runs/${finding.run}/attempts/${/attempt (\S+):/.exec(finding.evidence[0])[1]}`);
  expect(attempt).toMatchObject({
    rail: 3,
    result: 'finished',
    figures: [{ collective: 'all_reduce', busbwGBps: expect.closeTo(23, 1) }],
  });
  expect(attempt.facts.map(({ raw }) => raw.includes('via NET/IB/0/GDRDMA'))).toEqual([true, true]);
  expect((await get(`/v1/runs/${result.id}/attempts/0.0`)).facts[0].raw).toContain('<nvidia_smi_log>');
  expect((await call('GET', `/v1/runs/${result.id}/attempts/99.0`)).status).toBe(404);

  clock.advance(31 * DAY_MS);
  expect((await get('/v1/nodes/gpu0001')).status).toBe('expired');
  expect((await get(`/v1/runs/${result.id}`)).nodes[0].status).toBe('pass');
});

test('a site may deny every node that is not accepted', async () => {
  const { get, run } = await fleetOf({ nodes: 2 }, { config: { gate: { require: 'accepted' } } });
  expect(await get('/v1/nodes/gpu0001/gate')).toBe('deny no acceptance run has finished\n');
  expect(await run({ nodes: ['gpu0001', 'gpu0002'], profile: 'h800-sxm' })).toMatchObject({
    accepted: true,
    reasons: [],
  });
  expect([await get('/v1/nodes/gpu0001/gate'), await get('/v1/nodes/stranger/gate')]).toEqual([
    'allow\n',
    expect.stringMatching(/^deny/),
  ]);
});

test('each bad request is a problem that names its cause', async () => {
  const { call } = await fleetOf({ nodes: 1 });
  for (const [method, path, body, status, cause] of [
    ['GET', '/v1/nodes/stranger', undefined, 404, 'stranger'],
    ['GET', '/v1/runs/none', undefined, 404, 'no run none'],
    ['GET', '/nowhere', undefined, 404, 'no route'],
    ['POST', '/v1/runs', '{', 400, 'JSON'],
    ['POST', '/v1/runs', {}, 400, 'nodes'],
    ['POST', '/v1/runs', { nodes: [] }, 400, 'nodes'],
    ['POST', '/v1/runs', { nodes: 'gpu0001', plan: 'slow' }, 400, 'quick, standard'],
    ['POST', '/v1/runs', { nodes: 'gpu0001', profil: 'x' }, 400, 'profil: unknown key'],
    ['POST', '/v1/runs', { nodes: 'gpu[0001-0003]' }, 422, 'gpu[0002-0003]'],
    ['POST', '/v1/runs', { nodes: 'gpu[3-1]' }, 422, 'backwards'],
    ['POST', '/v1/runs', { nodes: 'gpu0001', profile: '/etc/passwd' }, 422, 'no built-in profile'],
    [
      'POST',
      '/v1/runs',
      { nodes: 'gpu0001', profile: { name: 'x', gpus: { cuont: 8 } } },
      422,
      'gpus.cuont: unknown key',
    ],
    ['POST', '/v1/join', { name: 'n', csrPem: 'x' }, 400, 'signing request'],
  ]) {
    expect(await call(method, path, body)).toMatchObject({
      status,
      type: 'application/problem+json',
      body: { status, detail: expect.stringContaining(cause) },
    });
  }
});

test('a retried request starts one run, a rival gets 409, and a cancel frees the nodes', async () => {
  const gate = pairGate();
  const { call, get, run } = await fleetOf({ nodes: 2 }, gate);
  const start = (nodes, key) => call('POST', '/v1/runs', { nodes }, { 'idempotency-key': key });
  const first = await start('gpu[0001-0002]', 'a');
  expect(first).toMatchObject({ status: 202, body: { state: 'running', accepted: false } });
  expect(await start('gpu[0001-0002]', 'a')).toMatchObject({ status: 202, body: { id: first.body.id } });
  expect((await start('gpu0001', 'a')).status).toBe(422);
  expect((await start('gpu0002', 'b')).status).toBe(409);

  await gate.whenHolding(16);
  expect((await get(`/v1/runs/${first.body.id}`)).progress).toMatchObject({
    stage: 'pairs',
    tasksDone: 0,
    tasksTotal: 8,
  });
  const { body } = await call('POST', `/v1/runs/${first.body.id}/cancel`);
  expect(body).toMatchObject({
    state: 'cancelled',
    accepted: false,
    nodes: [{ status: 'untested' }, { status: 'untested' }],
  });
  expect(gate.liveWorkers()).toBe(0);
  gate.open();
  expect((await run({ nodes: 'gpu[0001-0002]' })).accepted).toBe(true);
});

test('a restarted server resumes its run, repeats no attempt, and keeps the verdicts', async () => {
  const gate = pairGate();
  const fleet = await fleetOf(SLOW, gate);
  const { body } = await fleet.call('POST', '/v1/runs', { nodes: 'gpu[0001-0004]' });
  await gate.whenHolding(32);
  await fleet.server.close();
  expect(gate.liveWorkers()).toBe(0);
  gate.open();

  const restart = () =>
    startServer({ dataDir: fleet.dataDir, listen: { host: '127.0.0.1', port: 0 }, log: silent, simulated: true });
  const second = await restart();
  const result = await restOf(second).ended(body.id);
  expect(result).toMatchObject({ state: 'done', pairRounds: 9, reasons: ['1 node failed: gpu0002'] });
  const { attempts } = await restOf(second).get(`/v1/runs/${body.id}/attempts`);
  expect(attempts.filter(({ stage }) => stage === 'node')).toHaveLength(4);
  expect(attempts.filter(({ result }) => result !== 'finished')).toEqual([]);
  await second.close();

  const third = await restart();
  onTestFinished(third.close);
  expect([third.adminToken, (await restOf(third).get('/v1/nodes')).nodes]).toEqual([fleet.adminToken, result.nodes]);
});

test('every route in the OpenAPI document enforces the role that it states', async () => {
  const clock = manualClock();
  const { call, get } = await fleetOf({ nodes: 1 }, { clock });
  const tokenFor = async (role, lifetimeSeconds?) =>
    (await call('POST', '/v1/tokens', { role, lifetimeSeconds })).body.token;
  const roles = ['join', 'read', 'operator', 'admin'];
  const tokens = await Promise.all(roles.map((role) => tokenFor(role)));
  const expired = await tokenFor('admin', 1);
  clock.advance(1000);

  const { openapi, paths } = await get('/openapi.json');
  expect(openapi).toBe('3.1.0');
  const open = [];
  for (const [path, methods] of Object.entries(paths)) {
    for (const [method, { security }] of Object.entries(methods)) {
      const needed = roles.indexOf(security?.[0].bearer[0]);
      const statusWith = async (token) =>
        (await call(method.toUpperCase(), path, undefined, { authorization: token ? `Bearer ${token}` : '' })).status;
      if (needed < 1) {
        open.push(path);
        continue;
      }
      // Past the last window of failed sign-ins.
      clock.advance(60_000);
      for (const token of ['', 'wrong', expired]) expect([path, await statusWith(token)]).toEqual([path, 401]);
      for (const [rank, token] of tokens.entries())
        expect([path, [401, 403].includes(await statusWith(token))]).toEqual([path, rank < needed]);
    }
  }
  expect(open.sort()).toEqual(['/healthz', '/v1/join', '/v1/join/announce', '/v1/join/ca']);
});

test('the gate refuses a token that it has served, once that is revoked or has expired', async () => {
  const clock = manualClock();
  const { call } = await fleetOf({ nodes: 1 }, { clock });
  const create = async (terms) => (await call('POST', '/v1/tokens', { role: 'read', ...terms })).body;
  const tokens = [await create({}), await create({ lifetimeSeconds: 60 })];
  const ask = ({ token }) => call('GET', '/v1/nodes/gpu0001/gate', undefined, { authorization: `Bearer ${token}` });
  const statuses = async () => (await Promise.all(tokens.map(ask))).map(({ status }) => status);
  expect(await statuses()).toEqual([200, 200]);
  await call('DELETE', `/v1/tokens/${tokens[0].id}`);
  expect(await statuses()).toEqual([401, 200]);
  clock.advance(60_000);
  expect(await statuses()).toEqual([401, 401]);
});
