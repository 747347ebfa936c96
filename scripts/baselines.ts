// Records this version's database, bundle, OpenAPI document and protos, which every later version is tested against.

import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { copyDatabase } from '../server/store/snapshot.ts';
import { sleep, systemClock } from '../shared/clock.ts';
import { createLog } from '../shared/log.ts';
import { runSchema } from '../shared/verdict.ts';
import { VERSION } from '../shared/version.ts';
import { startSimFleet } from '../sim/fleet.ts';
import { scenarioSchema } from '../sim/scenario.ts';

const SCENARIO = {
  nodes: 3,
  seed: 1,
  faults: [{ kind: 'slow-nic', node: 2, rail: 3, factor: 0.5 }],
};
const RUN = { nodes: 'gpu[0001-0003]', plan: 'standard' };

const folder = join('test/fixtures/releases', VERSION);
const dataDir = mkdtempSync(join(tmpdir(), 'gpugate-baselines-'));
process.once('exit', () => rmSync(dataDir, { recursive: true, force: true }));
const fleet = await startSimFleet(scenarioSchema.parse(SCENARIO), { dataDir, log: createLog('warn') });

async function call(path: string, body?: object): Promise<Response> {
  const headers = { authorization: `Bearer ${fleet.adminToken}`, 'content-type': 'application/json' };
  const response = await fetch(fleet.url + path, {
    method: body ? 'POST' : 'GET',
    headers,
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
  return response;
}
const bytesOf = async (path: string) => Buffer.from(await (await call(path)).arrayBuffer());
const runIn = async (response: Response) => runSchema.parse(await response.json());

await call('/v1/deliveries', { name: 'rack-1', nodes: RUN.nodes, profile: 'h800-sxm', agreeProvisional: true });
const { id } = await runIn(await call('/v1/runs', RUN));
while ((await runIn(await call(`/v1/runs/${id}`))).state === 'running') await sleep(systemClock, 100);
const expiresAt = new Date(Date.now() + 86_400_000).toISOString();
await call('/v1/waivers', {
  nodes: 'gpu0003',
  codes: ['host.clock'],
  author: 'baselines',
  reason: 'a stored waiver',
  expiresAt,
});

const stored = ['/v1/waivers', `/v1/runs/${id}`];
const answers = Object.fromEntries(
  await Promise.all(stored.map(async (path) => [path, await (await call(path)).json()])),
);
const files = {
  'expected.json': `${JSON.stringify({ nowMs: Date.now(), run: id, answers }, null, 1)}\n`,
  'openapi.json': `${JSON.stringify(await (await call('/openapi.json')).json())}\n`,
  'bundle.tar.gz': await bytesOf(`/v1/runs/${id}/report?format=bundle`),
  'ca.pem': readFileSync(join(dataDir, 'ca.pem')),
};
await fleet.close();

rmSync(folder, { recursive: true, force: true });
mkdirSync(folder, { recursive: true });
for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
await copyDatabase(join(dataDir, 'gpugate.db'), join(dataDir, 'copy.db'));
writeFileSync(join(folder, 'gpugate.db.gz'), gzipSync(readFileSync(join(dataDir, 'copy.db')), { level: 9 }));
execFileSync('node_modules/.bin/buf', ['build', '--exclude-source-info', '--output', join(folder, 'protos.binpb')]);
console.log(`Wrote ${folder}. Once ${VERSION} is released, it must never change.`);
