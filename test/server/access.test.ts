import { SERVER_ROLE } from '../../shared/enrolment.ts';
// The routes come from the OpenAPI document and the RPCs from the protos, so that none can be added untested.

import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client, credentials, Metadata, status } from '@grpc/grpc-js';
import { SmartRouter } from 'hono/router/smart-router';
import { expect, onTestFinished, test, vi } from 'vitest';
import { loadReflectedProtos } from '../../agent/rpc/reflection.ts';
import { openAuthority } from '../../server/auth/authority.ts';
import { MAX_FAILED_SIGN_INS } from '../../server/auth/sign-in-limit.ts';
import { startServer } from '../../server/server.ts';
import { openStore } from '../../server/store/store.ts';
import { range, unique } from '../../shared/collections.ts';
import { openDataDir } from '../../shared/data-dir.ts';
import { agentTlsName, ROLES } from '../../shared/enrolment.ts';
import { clientCredentials, signingRequest } from '../support/certificates.ts';
import { DAY_MS, manualClock } from '../support/clock.ts';
import { fleetOf, restOf, silent } from '../support/fleet.ts';
import { scratchDir } from '../support/scratch.ts';

const PUBLIC_PAGES = ['GET /ui/script.js', 'GET /ui/sign-in', 'GET /ui/style.css'];
const PUBLIC_ROUTES = ['get /healthz', 'get /v1/join/ca', 'post /v1/join', 'post /v1/join/announce'];
const MAY = { read: ['read', 'operator', 'admin'], operator: ['operator', 'admin'], admin: ['admin'] };
/** They carry a body that is too large for a query, and change nothing. */
const READING_POSTS = /^\/v1\/runs\/\{id\}\/(report|judge)$/;

test('every route refuses no token, a wrong, a revoked and an expired one, and each role that is too low', async () => {
  const clock = manualClock();
  const { call, get, url } = await fleetOf({ nodes: 1 }, { clock });
  const make = async (role, lifetimeSeconds?) => (await call('POST', '/v1/tokens', { role, lifetimeSeconds })).body;
  const [revoked, expired] = [await make('admin'), await make('admin', 1)];
  await call('DELETE', `/v1/tokens/${revoked.id}`);
  const refused = { none: '', wrong: `gg_admin_${'0'.repeat(48)}`, revoked: revoked.token, expired: expired.token };
  const roles = Object.fromEntries(await Promise.all(ROLES.map(async (role) => [role, (await make(role)).token])));

  const routes = Object.entries((await get('/openapi.json')).paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, { security }]) => ({ method, path, role: security?.[0].bearer[0] })),
  );
  const [open, guarded] = [routes.filter(({ role }) => !MAY[role]), routes.filter(({ role }) => MAY[role])];
  expect(open.map(({ method, path }) => `${method} ${path}`).sort()).toEqual(PUBLIC_ROUTES);
  expect(guarded.length).toBeGreaterThan(15);

  for (const { method, path, role } of guarded) {
    // Past the last window of failed sign-ins.
    clock.advance(60_000);
    const answers = {};
    for (const [who, token] of Object.entries({ ...refused, ...roles })) {
      const headers = token ? { authorization: `Bearer ${token}` } : {};
      const response = await fetch(url + path.replace(/\{\w+\}/g, 'absent'), { method: method.toUpperCase(), headers });
      await response.body?.cancel();
      answers[who] = [401, 403].includes(response.status) || response.status >= 500 ? response.status : 'admitted';
    }
    expect(answers, `${method} ${path}`).toEqual({
      ...Object.fromEntries(Object.keys(refused).map((who) => [who, 401])),
      ...Object.fromEntries(ROLES.map((each) => [each, MAY[role].includes(each) ? 'admitted' : 403])),
    });
    if (method !== 'get' && !READING_POSTS.test(path))
      expect(role, `${method} ${path} changes something`).not.toBe('read');
  }
});

test('whatever is served outside the OpenAPI document shows nothing without a session', async () => {
  const [add, match] = ['add', 'match'].map((method) => vi.spyOn(SmartRouter.prototype, method).mock);
  const { get, url } = await fleetOf({ nodes: 1 });
  const documented = Object.keys((await get('/openapi.json')).paths).map((path) => path.replace(/\{(\w+)\}/g, ':$1'));
  // Those of the router that answers, and not of the ones that are mounted in it.
  const routes = add.calls
    .filter((_, index) => add.contexts[index] === match.contexts[0])
    .map(([method, path]) => ({ method, path }));
  const others = routes.filter(({ path }) => !path.endsWith('*') && !documented.includes(path));
  expect(others.length).toBeGreaterThan(PUBLIC_PAGES.length);
  const open = [];
  for (const { method, path } of others) {
    const response = await fetch(url + path.replace(/:\w+/g, 'gpu0001'), { method, redirect: 'manual' });
    await response.body?.cancel();
    if (![302, 303, 401, 403].includes(response.status)) open.push(`${method} ${path}`);
  }
  expect(unique(open).sort()).toEqual(PUBLIC_PAGES);
});

test('only a live join token admits a new key, and only a key that has joined is dialled', async () => {
  const { call } = await fleetOf({ nodes: 1 });
  const make = async (role) => (await call('POST', '/v1/tokens', { role })).body;
  const revoked = await make('join');
  await call('DELETE', `/v1/tokens/${revoked.id}`);
  const csrPem = await signingRequest();
  const joinWith = async (token) =>
    (await call('POST', '/v1/join', { name: 'new', csrPem }, { authorization: token && `Bearer ${token}` })).status;
  for (const token of ['', 'wrong', revoked.token]) expect(await joinWith(token)).toBe(401);
  for (const role of MAY.read) expect(await joinWith((await make(role)).token)).toBe(403);
  for (const name of ['new', 'gpu0001'])
    expect((await call('POST', '/v1/join/announce', { name, csrPem, port: 1 })).status).toBe(401);
  expect(await joinWith((await make('join')).token)).toBe(200);
});

test("every RPC refuses each certificate but the server's own", async () => {
  const { dataDir } = await fleetOf({ nodes: 1 });
  const read = (name) => readFileSync(join(dataDir, name));
  const store = openStore(join(dataDir, 'gpugate.db'), true);
  const { port } = store.agents.get('gpu0001');
  store.close();
  const issued = async (folder, clock) => {
    const { keyPem, certificatePem } = await (await openAuthority(openDataDir(folder), clock)).issueGrpcClient();
    return credentials.createSsl(read('ca.pem'), Buffer.from(keyPem), Buffer.from(certificatePem));
  };
  const callers = {
    plain: credentials.createInsecure(),
    none: credentials.createSsl(read('ca.pem')),
    agent: credentials.createSsl(read('ca.pem'), read('agents/gpu0001/agent.key'), read('agents/gpu0001/agent.pem')),
    'another CA': await issued(scratchDir(), manualClock()),
    expired: await clientCredentials(read('ca.pem'), read('ca.key'), {
      subject: `CN=gpugate, OU=${SERVER_ROLE}`,
      notAfter: new Date(Date.now() - DAY_MS / 2),
    }),
    'no role': await clientCredentials(read('ca.pem'), read('ca.key')),
    server: await issued(dataDir, manualClock()),
  };
  const paths = [
    ...Object.values(loadReflectedProtos()).flatMap((definition) =>
      Object.values(definition).flatMap((method) => method?.path ?? []),
    ),
    ...['v1', 'v1alpha'].map((version) => `/grpc.reflection.${version}.ServerReflection/ServerReflectionInfo`),
  ];
  const declared = readdirSync('proto/gpugate/v1').flatMap(
    (file) => readFileSync(`proto/gpugate/v1/${file}`, 'utf8').match(/^ *rpc /gm) ?? [],
  );
  expect(paths.filter((path) => path.startsWith('/gpugate.'))).toHaveLength(declared.length);

  for (const [who, tls] of Object.entries(callers)) {
    const client = new Client(`127.0.0.1:${port}`, tls, { 'grpc.ssl_target_name_override': agentTlsName('gpu0001') });
    onTestFinished(() => client.close());
    const asIs = (bytes) => bytes;
    const answerTo = (path) =>
      new Promise((resolve) => {
        // A stream with nothing to say runs into the deadline, which a refusal never does.
        const stream = client.makeBidiStreamRequest(
          path,
          asIs,
          asIs,
          new Metadata(),
          who === 'server' ? { deadline: Date.now() + 1500 } : {},
        );
        stream
          .on('error', () => {})
          .on('status', ({ code }) => resolve(code))
          .on('data', () => resolve(status.OK));
        stream.end(Buffer.alloc(0));
      });
    const codes = await Promise.all(paths.map(answerTo));
    const refusals = [status.PERMISSION_DENIED, status.UNAVAILABLE];
    const wrong = paths.filter((_, index) =>
      who === 'server' ? [...refusals, status.UNIMPLEMENTED].includes(codes[index]) : !refusals.includes(codes[index]),
    );
    expect(wrong, who).toEqual([]);
  }
});

test('past the limit a bad token gets 429 and two lines of log, and a good one is still served', async () => {
  const clock = manualClock();
  const warnings = [];
  const log = { ...silent, info() {}, warn: (fields, message) => warnings.push(`${message} ${fields.from}`) };
  const server = await startServer({ dataDir: scratchDir(), listen: { host: '127.0.0.1', port: 0 }, log, clock });
  onTestFinished(server.close);
  const gateWith = async (adminToken) =>
    (await restOf({ ...server, adminToken }).call('GET', '/v1/nodes/n1/gate')).status;
  const statuses = [];
  for (const _ of range(MAX_FAILED_SIGN_INS + 2)) statuses.push(await gateWith('wrong'));
  expect(statuses).toEqual([...Array(MAX_FAILED_SIGN_INS).fill(401), 429, 429]);
  expect(await gateWith(server.adminToken)).toBe(200);
  expect(warnings).toEqual(['a token was refused 127.0.0.1', 'too many refused tokens 127.0.0.1']);
  clock.advance(60_000);
  expect(await gateWith('wrong')).toBe(401);
});
