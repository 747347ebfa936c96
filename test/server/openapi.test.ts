import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Validator } from '@seriousme/openapi-schema-validator';
import Database from 'better-sqlite3';
import { expect, test } from 'vitest';
import { RELEASE } from '../../shared/protocol.ts';
import { REPORT_FORMATS } from '../../shared/reports.ts';
import { signingRequest } from '../support/certificates.ts';
import { DAY_MS } from '../support/clock.ts';
import { fleetOf } from '../support/fleet.ts';
import { checkedRestOf } from '../support/openapi.ts';

const SCENARIO = {
  nodes: 4,
  fabric: 'roce',
  lldp: true,
  faults: [{ kind: 'slow-nic', node: 4, rail: 3, factor: 0.5 }],
};
const PROFILE = { name: 'site', extends: 'h800-sxm', rdma: { linkLayer: 'Ethernet' } };

const operationsIn = ({ paths }) =>
  Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ method: method.toUpperCase(), path, ...operation })),
  );

/** What an agent that has joined would send again. */
async function identityOf(name: string, dataDir: string) {
  const db = new Database(join(dataDir, 'gpugate.db'), { readonly: true });
  const port = db.prepare('SELECT port FROM agents WHERE name = ?').pluck().get(name);
  db.close();
  const csrPem = await signingRequest(readFileSync(join(dataDir, 'agents', name, 'agent.key'), 'utf8'));
  return { port, agent: { name, csrPem, ...RELEASE } };
}

test('the document is valid, and the manual has each of its routes with its role', async () => {
  const { document } = await checkedRestOf(await fleetOf({ nodes: 1 }));
  expect(await new Validator().validate(structuredClone(document))).toEqual({ valid: true });
  const stated = operationsIn(document)
    .filter(({ path }) => !path.startsWith('/v1/join'))
    .map(({ method, path, security }) => `${method} ${path} ${security?.[0].bearer[0] ?? 'none'}`);
  const listed = [...readFileSync('docs/api.md', 'utf8').matchAll(/^\| `([A-Z]+ \S+)` \| (\w+) \|/gm)];
  expect(listed.map(([, route, role]) => `${route} ${role}`).sort()).toEqual(stated.sort());
});

test('[long] every route answers as the document says', async () => {
  const fleet = await fleetOf(SCENARIO);
  const { call, ended, document, answered } = await checkedRestOf(fleet);
  const { agent, port } = await identityOf('gpu0001', fleet.dataDir);
  const tomorrow = new Date(Date.now() + DAY_MS).toISOString();
  const nodes = 'gpu[0001-0004]';
  const waiver = { nodes: 'gpu0004', codes: ['nccl.all-nodes'], author: 'a', reason: 'r', expiresAt: tomorrow };
  const terms = { nodes, profile: PROFILE, agreeProvisional: true };

  // In order. ID is that of the last answer that had one, and a run is waited for.
  const requests = [
    ['GET /v1/join/ca'],
    ['POST /v1/join', agent],
    ['POST /v1/join/announce', { ...agent, port }],
    ['POST /v1/tokens', { role: 'read', name: 'n', lifetimeSeconds: 60 }],
    ['DELETE /v1/tokens/ID'],
    ['GET /v1/tokens'],
    ['POST /v1/doctor', { nodes }],
    ['POST /v1/profiles/draft', { name: 'p', nodes }],
    ['POST /v1/topology', { places: [{ node: 'gpu0001', rack: 'R1' }] }],
    ['POST /v1/topology/lldp'],
    ['GET /v1/topology'],
    ['POST /v1/waivers', waiver],
    ['DELETE /v1/waivers/ID'],
    ['POST /v1/waivers', waiver],
    ['GET /v1/waivers?all=true'],
    ['POST /v1/runs/preview', { nodes }],
    ['POST /v1/runs', { nodes: 'gpu0001', plan: 'quick' }],
    ['POST /v1/runs/ID/cancel'],
    ['POST /v1/nodes/gpu0001/repaired', { note: 'n', substitutions: [{ from: 'A000', to: 'B000' }] }],

    ['POST /v1/deliveries', { name: 'gone', ...terms }],
    ['DELETE /v1/deliveries/gone'],
    ['POST /v1/deliveries', { name: 'd', ...terms }],
    ['PATCH /v1/deliveries/d', { minAccepted: 3 }],
    ['POST /v1/deliveries/d/runs', {}],
    ['GET /v1/runs/ID'],
    ['GET /v1/runs/ID/events'],
    ['GET /v1/runs/ID/attempts'],
    ['GET /v1/runs/ID/attempts/0.0'],
    ...REPORT_FORMATS.map((format) => [`GET /v1/runs/ID/report?format=${format}`]),
    ['POST /v1/runs/ID/report?format=json', { profile: 'h100-sxm' }],
    ['POST /v1/runs/ID/judge', { profile: 'h100-sxm' }],
    ['GET /v1/runs/ID/diff/latest'],
    ['GET /v1/deliveries/d'],
    ['POST /v1/deliveries/d/sign', { by: 'b', note: 'n' }],
    ['GET /v1/deliveries/d/report?format=json'],
    ['GET /v1/deliveries'],
    ['POST /v1/tunings', { nodes: 'gpu0001' }],
    ['POST /v1/tunings/ID/cancel'],
    ['GET /v1/tunings/ID'],

    ['POST /v1/notify/test'],
    ['GET /v1/nodes/gpu0002/trends'],
    ['GET /v1/nodes/gpu0002/report?format=json'],
    ['POST /v1/quarantine', { nodes: 'gpu0004', reason: 'r' }],
    ['POST /v1/diagnoses', { nodes, ending: 'died' }],
    ['POST /v1/quarantine/release', { nodes }],
    ['POST /v1/maintenance', { nodes: 'gpu0002', until: tomorrow, note: 'n' }],
    ...['/v1/nodes', '/v1/nodes/gpu0004', '/v1/nodes/gpu0004/gate', '/v1/runs?limit=1'].map((path) => [`GET ${path}`]),
    ...['/v1/history', '/v1/changes', '/v1/audit', '/metrics', '/openapi.json', '/healthz'].map((path) => [
      `GET ${path}`,
    ]),
    ['DELETE /v1/nodes/gpu0004'],
  ];
  let id = '';
  for (const [request, body] of requests) {
    const [method, path] = request.replace('ID', id).split(' ');
    const answer = await call(method, path, body);
    expect(answer.status, `${request}: ${answer.body.detail}`).toBeLessThan(300);
    if (method === 'POST') id = answer.body.run?.id ?? answer.body.id ?? id;
    if (answer.status === 202) await ended(id);
  }
  const operations = operationsIn(document);
  expect([...answered].sort()).toEqual(operations.map(({ method, path }) => `${method} ${path}`).sort());

  for (const { method, path, requestBody, security } of operations) {
    const absent = path.replace(/\{\w+\}/g, 'none');
    if (requestBody) expect((await call(method, absent, [])).status, path).toBe(400);
    else if (absent !== path && !path.endsWith('/gate')) expect((await call(method, absent)).status, path).toBe(404);
    if (security && path !== '/v1/join')
      expect((await call(method, absent, undefined, { authorization: '' })).status, path).toBe(401);
  }
});
