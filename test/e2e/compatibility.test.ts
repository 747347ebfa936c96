// Each folder of test/fixtures/releases was written by an earlier version, with `npm run baselines`.

import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join, resolve } from 'node:path';
import { gunzipSync } from 'node:zlib';
import Database from 'better-sqlite3';
import { expect, onTestFinished, test } from 'vitest';
import { startServer } from '../../server/server.ts';
import { manualClock } from '../support/clock.ts';
import { restOf, silent } from '../support/fleet.ts';
import { breakingChanges } from '../support/openapi-changes.ts';
import { createSandbox } from '../support/processes.ts';
import { scratchDir } from '../support/scratch.ts';

const FOLDER = resolve('test/fixtures/releases');
const releasesWith = (file) => readdirSync(FOLDER).filter((release) => existsSync(join(FOLDER, release, file)));
const jsonOf = (release, file) => JSON.parse(readFileSync(join(FOLDER, release, file), 'utf8'));

async function serverOn(dataDir, clock = manualClock()) {
  const server = await startServer({
    dataDir,
    listen: { host: '127.0.0.1', port: 0 },
    log: silent,
    simulated: true,
    clock,
  });
  onTestFinished(server.close);
  return restOf(server);
}

test.each(releasesWith('gpugate.db.gz'))(
  'the database of %s opens, with its runs, failures and evidence',
  async (release) => {
    const dataDir = scratchDir();
    writeFileSync(join(dataDir, 'gpugate.db'), gunzipSync(readFileSync(join(FOLDER, release, 'gpugate.db.gz'))));
    // The agents are long gone, and something else may have their ports.
    const nobody = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
    onTestFinished(() => void nobody.close());
    await once(nobody, 'listening');
    const db = new Database(join(dataDir, 'gpugate.db'));
    db.prepare('UPDATE agents SET port = ?').run(nobody.address().port);
    db.close();

    const { nowMs, run, answers } = jsonOf(release, 'expected.json');
    const { get, call } = await serverOn(dataDir, manualClock(nowMs));
    for (const [path, answer] of Object.entries(answers)) expect(await get(path)).toMatchObject(answer);
    // A later version may ask more of a pass, but neither forgets a failure nor invents one.
    const failuresOf = ({ nodes }) =>
      nodes.map(({ name, gate, findings }) => [
        name,
        gate,
        findings.filter(({ severity }) => severity === 'fail').map(({ code }) => code),
      ]);
    expect(failuresOf(await get('/v1/nodes'))).toEqual(failuresOf(answers[`/v1/runs/${run}`]));
    expect(await get('/v1/nodes/gpu0002/gate')).toMatch(/^deny rail\.bandwidth/);
    expect(await get(`/v1/runs/${run}/report?format=html`)).toContain('rail.bandwidth');
    expect((await call('GET', `/v1/runs/${run}/report?format=bundle`)).status).toBe(200);
  },
);

test.each(releasesWith('bundle.tar.gz'))('the bundle of %s verifies', async (release) => {
  const sandbox = createSandbox();
  onTestFinished(sandbox.close);
  const { code, stdout, stderr } = await sandbox.run([
    'verify',
    join(FOLDER, release, 'bundle.tar.gz'),
    '--ca',
    join(FOLDER, release, 'ca.pem'),
  ]);
  expect([code, stdout + stderr]).toEqual([0, expect.stringContaining(jsonOf(release, 'expected.json').run)]);
});

test.each(releasesWith('protos.binpb'))('the protos break nothing of %s', (release) => {
  const { status, stdout, stderr } = spawnSync(
    'node_modules/.bin/buf',
    ['breaking', '--against', join(FOLDER, release, 'protos.binpb')],
    { encoding: 'utf8' },
  );
  expect([status, stdout + stderr]).toEqual([0, '']);
});

test.each(releasesWith('openapi.json'))('the REST API breaks nothing of %s', async (release) => {
  const { get } = await serverOn(scratchDir());
  expect(breakingChanges(jsonOf(release, 'openapi.json'), await get('/openapi.json'))).toEqual([]);
});

test('the comparison of OpenAPI documents finds each kind of break, and allows additions', () => {
  const before = jsonOf(releasesWith('openapi.json')[0], 'openapi.json');
  function after(change) {
    const document = structuredClone(before);
    const start = document.paths['/v1/runs'].post;
    change({
      paths: document.paths,
      start,
      body: start.requestBody.content['application/json'].schema,
      node: document.components.schemas.Node,
    });
    return breakingChanges(before, document).join('\n');
  }
  const breaks = {
    'get /healthz is gone': ({ paths }) => delete paths['/healthz'],
    'needs a higher role': ({ start }) => start.security[0].bearer.fill('admin'),
    'no longer answers 202': ({ start }) => delete start.responses[202],
    'idempotency-key is now required': ({ start }) => Object.assign(start.parameters[0], { required: true }),
    'idempotency-key has a tighter maxLength': ({ start }) =>
      Object.assign(start.parameters[0].schema, { maxLength: 8 }),
    'body.plan is now required': ({ body }) => body.required.push('plan'),
    'body.plan no longer takes quick': ({ body }) => body.properties.plan.enum.shift(),
    'body.nodes no longer takes array': ({ body }) => body.properties.nodes.anyOf.pop(),
    'nodes[].gate is gone': ({ node }) => delete node.properties.gate,
    'name may now be absent': ({ node }) => node.required.shift(),
    'accepted may now be null': ({ node }) => Object.assign(node.properties.accepted, { type: ['boolean', 'null'] }),
  };
  for (const [message, change] of Object.entries(breaks)) expect(after(change)).toContain(message);
  expect(
    after(({ body, node }) =>
      [body, node].map(({ properties }) => Object.assign(properties, { more: { type: 'string' } })),
    ),
  ).toBe('');
});
