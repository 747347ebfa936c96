// Clocks that leap and come back, and agents that the server has lost. TLS keeps the real time throughout.

import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { expect, test, vi } from 'vitest';
import { serverConfigSchema } from '../../server/config.ts';
import { backUp, restore } from '../../server/store/backup.ts';
import { signingRequest } from '../support/certificates.ts';
import { DAY_MS, EVENTUALLY, manualClock } from '../support/clock.ts';
import { fleetOf, restOf } from '../support/fleet.ts';
import { scratchDir } from '../support/scratch.ts';

const YEAR_MS = 365 * DAY_MS;
const NODES = ['gpu0001', 'gpu0002'];
const LOOK_MS = 2000;
const PROFILE = { name: 'plain', plan: 'quick', gpus: { count: 0 }, rdma: { ports: 0 }, tcp: { minGbps: 0.3 } };

async function setUp() {
  const [clock, agentClock] = [manualClock(), manualClock()];
  const config = serverConfigSchema.parse({ gate: { require: 'accepted' } });
  const fleet = await fleetOf({ nodes: 2 }, { clock, config, wrapHost: (host) => ({ ...host, clock: agentClock }) });
  let { server } = fleet;
  const node = () => server.fleet.verdictOf('gpu0001');
  return {
    ...fleet,
    clock,
    agentClock,
    node,
    test: () => fleet.run({ nodes: 'gpu[0001-0002]', profile: PROFILE, plan: 'quick' }),
    inDays: (days) => new Date(clock.nowMs() + days * DAY_MS).toISOString(),
    leap(ms) {
      clock.leap(ms);
      clock.advance(LOOK_MS);
    },
    async restart(whileDown = () => {}, changes = {}) {
      await server.close();
      await whileDown();
      server = await fleet.restartServer(changes);
    },
    /** Moves the agents' timers on, as many times as it takes. */
    untilAgents: (isDone) =>
      vi.waitUntil(async () => (await isDone()) || agentClock.advance(120_000), { ...EVENTUALLY, interval: 100 }),
    isReached: () =>
      Promise.all(NODES.map((name) => server.fleet.agentOf(name).describe())).then(
        () => NODES.every((name) => !server.fleet.verdictOf(name).silent),
        () => false,
      ),
  };
}

test('passes from before a leap are back with the clock', async () => {
  const { test, leap, node } = await setUp();
  await test();
  const before = node();
  leap(YEAR_MS);
  expect(node()).toMatchObject({ status: 'expired', gate: 'deny' });
  leap(-YEAR_MS);
  expect([node(), before.gate]).toEqual([before, 'allow']);
});

test.each(['running', 'stopped'])(
  'a pass earned in a leap lasts no longer for it, with the server %s at the return',
  async (state) => {
    const { test, leap, node, clock, restart, get } = await setUp();
    leap(YEAR_MS);
    await test();
    const trueMs = clock.nowMs() - YEAR_MS;
    clock.advance(10 * DAY_MS);
    if (state === 'running') leap(-YEAR_MS);
    else
      await restart(() => {
        clock.advance(5 * DAY_MS);
        clock.leap(-YEAR_MS);
      });
    await restart();
    expect([node().status, Date.parse(node().testedAt)]).toEqual(['pass', trueMs]);
    expect(Date.parse((await get('/v1/runs')).runs[0].endedAt)).toBe(trueMs);
    clock.advance(trueMs + 30 * DAY_MS - clock.nowMs());
    expect(node().status).toBe('expired');
    expect((await test()).accepted).toBe(true);
  },
);

test('what people decided in a leap keeps its length, and blocks nothing later', async () => {
  const { leap, call, get, clock, inDays, node, ended, stopAgent, server, dataDir } = await setUp();
  leap(YEAR_MS);
  const { token } = (await call('POST', '/v1/tokens', { role: 'read', lifetimeSeconds: 86_400 })).body;
  const askGate = async () =>
    (await restOf({ url: server.url, adminToken: token }).call('GET', '/v1/nodes/gpu0001/gate')).status;
  await askGate();
  await call('POST', '/v1/waivers', {
    nodes: 'gpu0001',
    codes: ['rail'],
    author: 'a',
    reason: 'r',
    expiresAt: inDays(1),
  });
  await call('POST', '/v1/maintenance', { nodes: 'gpu0001', until: inDays(1) });
  await call('POST', '/v1/deliveries', { name: 'd', nodes: 'gpu0001', profile: 'h800-sxm' });
  await ended((await call('POST', '/v1/nodes/gpu0002/repaired', { note: 'n' })).body.run.id);
  server.fleet.presence.heard('gpu0002', false);
  await stopAgent(2);
  await call('DELETE', '/v1/nodes/gpu0002');
  const inForce = async () => [await askGate(), node().waivers.length, node().maintenance !== undefined];

  leap(-YEAR_MS);
  expect(await inForce()).toEqual([200, 1, true]);
  clock.advance(DAY_MS);
  expect(await inForce()).toEqual([401, 0, false]);
  expect(server.fleet.presence.ageSecondsOf('gpu0002')).toBeGreaterThanOrEqual(86_400);
  expect(Date.parse((await get('/v1/deliveries/d')).createdAt)).toBeLessThan(clock.nowMs());

  const db = new Database(join(dataDir, 'gpugate.db'), { readonly: true });
  const repairedAt = db.prepare("SELECT json ->> 'at' FROM repairs").pluck().get();
  db.close();
  expect(Date.parse(repairedAt)).toBeLessThan(clock.nowMs());
  const joining = (await call('POST', '/v1/tokens', { role: 'join' })).body.token;
  const csrPem = await signingRequest(readFileSync(join(dataDir, 'agents/gpu0002/agent.key'), 'utf8'));
  const joined = await call('POST', '/v1/join', { name: 'gpu0002', csrPem }, { authorization: `Bearer ${joining}` });
  expect(joined.status).toBe(200);
});

test('a run that began in a leap and ended after it is not listed as later than its end', async () => {
  const { leap, call, ended, get, clock } = await setUp();
  leap(YEAR_MS);
  const { id } = (await call('POST', '/v1/runs', { nodes: 'gpu[0001-0002]', profile: PROFILE, plan: 'quick' })).body;
  leap(-YEAR_MS);
  await ended(id);
  expect(Date.parse((await get('/v1/runs')).runs[0].startedAt)).toBeLessThanOrEqual(clock.nowMs());
});

test('a clock that falls behind changes no age, and its return restores every date', async () => {
  const { test, leap, node, clock, restart } = await setUp();
  await test();
  const before = node();
  leap(-10 * YEAR_MS);
  expect(clock.nowMs() - Date.parse(node().testedAt)).toBe(LOOK_MS);
  await restart(() => clock.leap(10 * YEAR_MS));
  expect(node()).toMatchObject({ status: 'pass', testedAt: before.testedAt });
});

test('a pass that an earlier version dated in the future is dated now', async () => {
  const { test, leap, node, clock, restart, dataDir } = await setUp();
  leap(YEAR_MS);
  await test();
  await restart(() => {
    new Database(join(dataDir, 'gpugate.db')).exec("DELETE FROM settings WHERE name = 'clock'").close();
    clock.leap(-YEAR_MS);
  });
  expect([node().status, Date.parse(node().testedAt)]).toEqual(['pass', clock.nowMs()]);
});

test.each([
  ['agents stay ahead', 0],
  ['agents come back too', -YEAR_MS],
])(
  'a server that restarted in a leap reaches the agents that it certified then, if the %s',
  async (_, agentsBackMs) => {
    const { leap, agentClock, restart, untilAgents, isReached, dataDir, test } = await setUp();
    const validFromMs = (name) =>
      Date.parse(new X509Certificate(readFileSync(join(dataDir, 'agents', name, 'agent.pem'))).validFrom);
    const areAhead = () => NODES.map((name) => validFromMs(name) > Date.now());
    leap(YEAR_MS);
    agentClock.leap(YEAR_MS);
    agentClock.advance(DAY_MS / 4);
    await untilAgents(() => areAhead().every(Boolean));
    await restart();
    expect(await isReached()).toBe(false);

    leap(-YEAR_MS);
    agentClock.leap(agentsBackMs);
    await untilAgents(async () => !areAhead().some(Boolean) && (await isReached()));
    expect((await test()).accepted).toBe(true);
  },
);

test('an agent that moved after the backup is found by the restored server', async () => {
  const { dataDir, stopAgent, startAgent, restart, untilAgents, isReached, node } = await setUp();
  const [file, restored] = [join(scratchDir(), 'backup'), scratchDir()];
  await backUp(dataDir, file);
  await stopAgent(1);
  await startAgent(1);
  await restart(() => restore(file, restored), { dataDir: restored });
  await vi.waitUntil(() => node().silent, EVENTUALLY);
  await untilAgents(isReached);
});

test('an agent that the server calls does not announce itself, and a removed one stays out', async () => {
  const { call, get, untilAgents, server } = await setUp();
  const announced = [];
  await vi.waitUntil(() => NODES.every((name) => server.fleet.agentOf(name).isConnected()), EVENTUALLY);
  await call('DELETE', '/v1/nodes/gpu0002');
  server.fleet.events.on('agent', (name) => announced.push(name));
  let looks = 0;
  await untilAgents(() => ++looks > 5);
  expect([announced, (await get('/v1/nodes')).nodes.map(({ name }) => name)]).toEqual([[], ['gpu0001']]);
});
