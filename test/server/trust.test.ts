import { X509Certificate } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { type Client, credentials, makeGenericClientConstructor } from '@grpc/grpc-js';
import { service as healthService } from 'grpc-health-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { defaultAgentConfig } from '../../agent/config.ts';
import { runAgentDaemon } from '../../agent/daemon.ts';
import { openAuthority } from '../../server/auth/authority.ts';
import { pinnedAgentKeys } from '../../server/auth/key-pin.ts';
import { startServer } from '../../server/server.ts';
import { openStore } from '../../server/store/store.ts';
import { openDataDir } from '../../shared/data-dir.ts';
import { agentTlsName } from '../../shared/enrolment.ts';
import { AgentServiceClient } from '../../shared/gen/gpugate/v1/agent.ts';
import { mismatchBetween, RELEASE } from '../../shared/protocol.ts';
import { createSimFabric } from '../../sim/fabric.ts';
import { createSimHost } from '../../sim/host.ts';
import { machineOf } from '../../sim/machine.ts';
import { scenarioSchema } from '../../sim/scenario.ts';
import { clientCredentials, signingRequest } from '../support/certificates.ts';
import { DAY_MS, EVENTUALLY, manualClock } from '../support/clock.ts';
import { restOf, silent } from '../support/fleet.ts';
import { scratchDir } from '../support/scratch.ts';

const listen = { host: '127.0.0.1', port: 0 };

async function setUp() {
  const dir = scratchDir();
  const clock = manualClock();
  const server = await startServer({ dataDir: dir, listen, log: silent, simulated: true, clock });
  onTestFinished(server.close);
  const rest = restOf(server);
  const { token } = (await rest.call('POST', '/v1/tokens', { role: 'join' })).body;
  const scenario = scenarioSchema.parse({ nodes: 1, faults: [{ kind: 'missing-gpu', node: 1, rail: 0 }] });

  function startAgent(folder, joinToken = token, agentClock = manualClock()) {
    const stop = new AbortController();
    const ports = [];
    const log = { ...silent, warn() {}, info: ({ port }) => ports.push(port) };
    const host = createSimHost(machineOf(scenario, 1), createSimFabric(scenario), agentClock);
    const options = {
      name: 'n1',
      host,
      config: defaultAgentConfig(),
      dataDir: join(dir, folder),
      listen,
      serverUrl: server.url,
      log,
    };
    return new Promise((resolve, reject) => {
      const close = () => {
        stop.abort();
        return ended;
      };
      const onListed = () => resolve({ ports, close });
      const ended = runAgentDaemon({ ...options, readJoinToken: () => joinToken, signal: stop.signal, onListed }).catch(
        reject,
      );
      onTestFinished(close);
    });
  }
  return { ...rest, dir, clock, token, server, startAgent, read: (name) => readFileSync(join(dir, name)) };
}

function callAgent(port, tls, Type = AgentServiceClient, method = 'describe') {
  const client: Client = new Type(`127.0.0.1:${port}`, tls, { 'grpc.ssl_target_name_override': agentTlsName('n1') });
  onTestFinished(() => client.close());
  return new Promise((resolve) => client[method]({}, (error, value) => resolve(error ? { code: error.code } : value)));
}

test("an agent obeys the server's certificate and no other", async () => {
  const { dir, read, startAgent } = await setUp();
  const [port] = (await startAgent('a')).ports;
  const ca = read('ca.pem');
  const asServer = credentials.createSsl(ca, read('grpc-client.pem'), read('grpc-client.pem'));
  expect(await callAgent(port, asServer)).toMatchObject({ name: 'n1' });
  expect(await callAgent(port, asServer, makeGenericClientConstructor(healthService, 'Health'), 'check')).toEqual({
    status: 'SERVING',
  });

  const stranger = await (await openAuthority(openDataDir(join(dir, 'other')), manualClock())).issueGrpcClient();
  for (const tls of [
    credentials.createInsecure(),
    credentials.createSsl(ca),
    credentials.createSsl(ca, read('a/agent.key'), read('a/agent.pem')),
    credentials.createSsl(ca, Buffer.from(stranger.keyPem), Buffer.from(stranger.certificatePem)),
  ]) {
    expect(await callAgent(port, tls)).toEqual({ code: 14 });
  }

  expect(await callAgent(port, await clientCredentials(ca, read('ca.key')))).toEqual({ code: 7 });
});

test('secrets are private on disk, and tokens are stored only as hashes', async () => {
  const { dir, read, token, server, startAgent } = await setUp();
  await startAgent('a');
  for (const name of ['ca.key', 'admin.token', 'grpc-client.pem', 'a/agent.key'])
    expect(statSync(join(dir, name)).mode & 0o077).toBe(0);
  const stored = Buffer.concat([read('gpugate.db'), read('gpugate.db-wal')]);
  expect([stored.includes('n1'), stored.includes(token), stored.includes(server.adminToken)]).toEqual([
    true,
    false,
    false,
  ]);
});

test('joining takes a live join token that pins this CA', async () => {
  const { clock, token, server, startAgent, get } = await setUp();
  await expect(startAgent('a', server.adminToken)).rejects.toThrow('not a join token');
  await expect(startAgent('a', token.replace(/.{64}$/, '0'.repeat(64)))).rejects.toThrow('pins another CA');
  await expect(startAgent('a', token.replace('join_', 'join_0'))).rejects.toThrow('refused the token');
  clock.advance(DAY_MS);
  await expect(startAgent('a')).rejects.toThrow('expired');
  expect((await get('/v1/nodes')).nodes).toEqual([]);
});

test('a restart needs no token; a token cannot take a name over; a failure survives rejoining', async () => {
  const { startAgent, run, call, get } = await setUp();
  await (await startAgent('a')).close();
  await startAgent('a', 'long gone');
  expect((await run({ nodes: 'n1' })).nodes[0].status).toBe('fail');

  await expect(startAgent('b')).rejects.toThrow('already joined with another key');
  expect((await call('DELETE', '/v1/nodes/n1')).status).toBe(204);
  expect((await get('/v1/nodes')).nodes).toEqual([]);
  await startAgent('b');
  expect((await get('/v1/nodes/n1')).status).toBe('fail');
});

test('an agent renews its certificate by itself, and goes on serving', async () => {
  const { read, token, startAgent, run } = await setUp();
  const agentClock = manualClock();
  const { ports } = await startAgent('a', token, agentClock);
  const serial = () => new X509Certificate(read('a/agent.pem')).serialNumber;
  const before = serial();
  expect((await run({ nodes: 'n1' })).state).toBe('done');
  agentClock.advance(50 * DAY_MS);
  await vi.waitUntil(() => ports.length === 2, EVENTUALLY);
  expect([serial() === before, ports[1]]).toEqual([false, ports[0]]);
  expect((await run({ nodes: 'n1' })).nodes[0].findings[0].code).toBe('gpu.count');
});

test('a removed node stays out, though its join token still works for others, until it gets a newer one', async () => {
  const { clock, startAgent, call, get } = await setUp();
  await (await startAgent('a')).close();
  await call('DELETE', '/v1/nodes/n1');
  await expect(startAgent('a')).rejects.toThrow('n1 was removed from the fleet');
  expect((await get('/v1/nodes')).nodes).toEqual([]);
  clock.advance(1);
  await startAgent('a', (await call('POST', '/v1/tokens', { role: 'join' })).body.token);
  expect((await get('/v1/nodes')).nodes).toHaveLength(1);
});

test("the server does not talk to a removed node's certificate, even at its successor's address", async () => {
  const { dir, read, startAgent, call } = await setUp();
  const [port] = (await startAgent('old')).ports;
  const store = openStore(join(dir, 'gpugate.db'), true);
  onTestFinished(store.close);
  const client = read('grpc-client.pem');
  const describe = () => callAgent(port, credentials.createSsl(read('ca.pem'), client, client, pinnedAgentKeys(store)));
  expect(await describe()).toMatchObject({ name: 'n1' });
  await call('DELETE', '/v1/nodes/n1');
  await startAgent('new');
  expect(await describe()).toEqual({ code: 14 });
});

test('a name that differs only in case cannot join beside another', async () => {
  const { token, startAgent, call } = await setUp();
  await startAgent('a');
  const { status, body } = await call(
    'POST',
    '/v1/join',
    { name: 'N1', csrPem: await signingRequest() },
    { authorization: `Bearer ${token}` },
  );
  expect([status, body.detail]).toEqual([409, expect.stringContaining('n1 has already joined')]);
});

test('an agent one protocol apart joins, and one further is told which side to upgrade', async () => {
  const { token, call } = await setUp();
  const csrPem = await signingRequest();
  const joinAs = (protocol) =>
    call('POST', '/v1/join', { name: 'n1', csrPem, protocol, version: '9.9.9' }, { authorization: `Bearer ${token}` });
  for (const apart of [-1, 0, 1]) expect((await joinAs(RELEASE.protocol + apart)).status).toBe(200);
  expect((await joinAs(RELEASE.protocol + 2)).body).toMatchObject({
    status: 409,
    detail: expect.stringMatching(/9\.9\.9.*upgrade the server$/),
  });
  expect(mismatchBetween({}, { protocol: 2 })).toBeNull();
  expect(mismatchBetween({}, { protocol: 3 })).toMatch(/upgrade the agent$/);
});

test('tokens are listed without secrets, and a revoked one is refused at once and after a restart', async () => {
  const dataDir = scratchDir();
  const first = await startServer({ dataDir, listen, log: silent });
  const { call, get } = restOf(first);
  const { token, id } = (await call('POST', '/v1/tokens', { role: 'read', name: 'prolog' })).body;
  const use = (server) => restOf({ ...server, adminToken: token }).call('GET', '/v1/nodes');
  expect((await use(first)).status).toBe(200);
  expect((await call('DELETE', `/v1/tokens/${id}`)).body).toMatchObject({ id, name: 'prolog', state: 'revoked' });
  expect((await use(first)).body.detail).toContain('it was revoked at');
  expect((await call('DELETE', '/v1/tokens/00000000')).status).toBe(404);
  const { tokens } = await get('/v1/tokens');
  expect(tokens.map(({ role, state }) => `${role} ${state}`)).toEqual(['admin active', 'read revoked']);
  expect(JSON.stringify(tokens)).not.toContain('gg_');
  await call('DELETE', `/v1/tokens/${tokens[0].id}`);
  await first.close();

  const second = await startServer({ dataDir, listen, log: silent });
  onTestFinished(second.close);
  expect((await use(second)).status).toBe(401);
  expect((await restOf(second).get('/v1/tokens')).tokens.map(({ state }) => state)).toEqual([
    'revoked',
    'revoked',
    'active',
  ]);
});
