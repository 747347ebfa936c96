import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'better-sqlite3';
import { parse } from 'csv-parse/sync';
import fc from 'fast-check';
import { XMLParser, XMLValidator } from 'fast-xml-parser';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { readBundle } from '../../cli/bundle/read.ts';
import { builtInProfile } from '../../server/profiles/resolve.ts';
import { buildReport } from '../../server/report/build.ts';
import { csvOf } from '../../server/report/csv.ts';
import { diffOf } from '../../server/report/diff.ts';
import { junitOf } from '../../server/report/junit.ts';
import { samplesOf } from '../../server/report/model.ts';
import { pairsSoFar } from '../../server/report/pairs-so-far.ts';
import { openReadOnly } from '../../server/store/store.ts';
import { heatmapsOf } from '../../server/web/charts/sections.tsx';
import { range, unique } from '../../shared/collections.ts';
import { MiB } from '../../shared/units.ts';
import { startSimFleet } from '../../sim/fleet.ts';
import { scenarioSchema } from '../../sim/scenario.ts';
import { DAY_MS } from '../support/clock.ts';
import { HOSTILE, printing, withHostileText } from '../support/deliveries.ts';
import { fleetOf, pairGate, silent } from '../support/fleet.ts';
import { checkedRestOf } from '../support/openapi.ts';
import { createSandbox } from '../support/processes.ts';

// One fleet and one run serve all of these. gpu0002 has a slow port, and gpu0006 prints text that looks like code.
const SCENARIO = { nodes: 6, nodesPerLeaf: 2, faults: [{ kind: 'slow-nic', node: 2, rail: 3, factor: 0.5 }] };
const sandbox = createSandbox();
const edits = { gpu0006: withHostileText };
const dataDir = join(sandbox.dir, 'server');
let fleet;
let rest;
let run;
const cli = (...args) => sandbox.run(args, { GPUGATE_URL: fleet.url, GPUGATE_TOKEN: fleet.adminToken });
const reportAs = (format) => rest.get(`/v1/runs/${run.id}/report?format=${format}`);

beforeAll(async () => {
  fleet = await startSimFleet(scenarioSchema.parse(SCENARIO), { dataDir, log: silent, wrapHost: printing(edits) });
  rest = await checkedRestOf(fleet);
  const expiresAt = new Date(Date.now() + DAY_MS).toISOString();
  await rest.call('POST', '/v1/waivers', {
    nodes: 'gpu0006',
    codes: ['nccl.all-nodes'],
    author: HOSTILE,
    reason: HOSTILE,
    expiresAt,
  });
  run = await rest.run({ nodes: 'gpu[0001-0006]', profile: 'h800-sxm' });
});
afterAll(async () => {
  await fleet.close();
  await sandbox.close();
});

test('the report names the part to repair, and holds no partner to its figures', async () => {
  const report = await reportAs('json');
  expect(report).toMatchObject({
    id: run.id,
    accepted: false,
    reasons: run.reasons,
    simulated: true,
    nodes: run.nodes,
  });
  expect(report.toRepair[0]).toMatchObject({
    node: 'gpu0002',
    part: 'mlx5_5:1',
    serial: '5151:0000:0002:0003',
    observed: expect.closeTo(23, 1),
    expected: 42.5,
  });
  const rails = report.measures.find(({ id }) => id === 'rail/all_reduce');
  expect(rails.limits).toContainEqual({ value: 42.5, basis: 'profile', provisional: false });
  expect(samplesOf(rails).filter(({ value }) => value < 42.5)).toMatchObject([{ node: 'gpu0002', part: 'rail 3' }]);
  expect(
    report.pairMaps
      .filter(({ measure }) => measure === rails.id)
      .map(({ pairs }) => pairs.some(({ symptom }) => symptom)),
  ).toEqual(range(8).map((rail) => rail === 3));
  expect(report.allNodes).toMatchObject([{ hostlist: 'gpu[0001,0003-0005]', busbwGBps: expect.closeTo(180, -1) }]);
  expect(report.notTested).toContainEqual({
    checks: ['nccl.all-nodes'],
    reason: 'not tested because of rail.bandwidth',
    hostlist: 'gpu0002',
    required: true,
  });
  expect(report.profiles[0].profile).toEqual(builtInProfile('h800-sxm'));

  // A run that an earlier version stored has no digest, and gets the same report.
  const db = new Database(join(dataDir, 'gpugate.db'));
  db.exec('DELETE FROM digests');
  db.close();
  expect(await reportAs('json')).toEqual(report);
});

test('markup, quotes and formulas stay text in HTML, XML, CSV, metrics and the gate', async () => {
  const html = await reportAs('html');
  expect(html).toContain('&lt;img src=x onerror=&quot;');
  expect(html).not.toMatch(/<(img|script)|\b(src|href)="(?!data:)/);

  const xml = await reportAs('junit');
  expect(XMLValidator.validate(xml)).toBe(true);
  const { testsuites } = new XMLParser({ ignoreAttributes: false, attributeNamePrefix: '', htmlEntities: true }).parse(
    xml,
  );
  expect(testsuites).toMatchObject({ tests: '6', failures: '2', errors: '0' });
  expect(testsuites.testsuite.testcase[5].failure.message).toContain(HOSTILE.split('&')[0]);

  const csv = await reportAs('csv');
  const rows = parse(csv, { columns: true });
  expect(unique(rows.map(({ node }) => node))).toHaveLength(6);
  expect(rows.find(({ node }) => node === 'gpu0006').message).toContain(HOSTILE.split(';=')[0]);
  for (const cell of csv.split(/[,;\n]/)) expect(cell).not.toMatch(/^"?[=+@-]/);

  expect(await rest.get('/metrics')).not.toContain('img');
  expect(await rest.get('/v1/nodes/gpu0006/gate')).toMatch(/^deny gpu\.[^\n]+\n$/);
});

test('CSV and XML survive any text in a finding', async () => {
  const report = await reportAs('json');
  const withMessage = (message) => ({
    ...report,
    nodes: [{ ...report.nodes[1], findings: [{ ...report.toRepair[0], message }] }],
  });
  const awkward = fc.string({ unit: fc.constantFrom(...'=+-@"\',;<>&] \t\r\n\0\x1b\ufffea', '\ud800') });
  fc.assert(
    fc.property(awkward, (message) => {
      const rows = parse(csvOf(withMessage(message)), { columns: true, record_delimiter: '\r\n' });
      expect(rows).toHaveLength(1);
      expect(rows[0].message).not.toMatch(/^\s*[=+@-]/);
      expect(XMLValidator.validate(junitOf(withMessage(message)))).toBe(true);
      expect(junitOf(withMessage(message))).not.toMatch(/[^\P{Cc}\t\n]|\p{Cs}|\ufffe/u);
    }),
    { seed: 1 },
  );
});

test("a node's bundle holds its raw output and its partners' side of each pair, and verifies", async () => {
  expect((await cli('report', 'latest', '--node', 'gpu0002', '--output', 'ticket.tar.gz')).code).toBe(0);
  const contents = await readBundle(join(sandbox.dir, 'ticket.tar.gz'));
  const paths = [...contents.hashes.keys()];
  for (const line of run.nodes[1].findings[0].evidence) {
    const [, attempt] = /attempt (\S+):/.exec(line);
    expect(paths.filter((path) => path.includes('/raw/') && path.includes(`/${attempt}-`))).toHaveLength(2);
  }
  expect(unique(paths.filter((path) => path.endsWith('-gpus.txt')).map((path) => path.split('/')[3]))).toEqual([
    'gpu0002',
  ]);
  const { raw } = (await rest.get(`/v1/runs/${run.id}/attempts/0.1`)).facts.find(({ kind }) => kind === 'gpus');
  expect(contents.hashes.get(`runs/${run.id}/raw/gpu0002/0.1-gpus.txt`)).toBe(
    createHash('sha256').update(raw).digest('hex'),
  );
  expect(await cli('verify', 'ticket.tar.gz', '--ca', 'server/ca.pem')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('Node gpu0002'),
  });
});

test('a report that cannot be had says why, and leaves an earlier file alone', async () => {
  sandbox.write('old.html', 'kept');
  expect(await cli('report', 'none', '--output', 'old.html')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no run none'),
  });
  expect(readFileSync(join(sandbox.dir, 'old.html'), 'utf8')).toBe('kept');
  expect(await cli('report', run.id, '--output', 'no/such.csv')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('folder does not exist'),
  });
  expect((await rest.call('GET', `/v1/runs/${run.id}/report?node=stranger`)).status).toBe(404);
  expect((await rest.call('GET', `/v1/runs/${run.id}/report?format=pdf`)).status).toBe(400);
});

test('[long] judging under another profile passes nothing that was not measured, and changes nothing', async () => {
  const under = async (limits) =>
    (
      await rest.call('POST', `/v1/runs/${run.id}/judge`, {
        profile: { name: 'other', extends: 'h800-sxm', ...limits },
      })
    ).body;
  expect((await under({})).changes).toEqual([]);
  // The slow port passes this floor, but still stands out from the others.
  expect((await under({ nccl: { rails: { minShare: 0.4 } } })).changes).toEqual([]);
  expect((await under({ versions: { driver: '999.1' } })).nodes.map(({ status }) => status)).toEqual(
    Array(6).fill('fail'),
  );
  for (const nccl of [
    { allNodes: { size: '1MiB' } },
    { allNodes: { minBusbwGBps: { broadcast: 1 } } },
    { allNodes: { minShare: 0.99 } },
  ])
    expect((await under({ nccl })).nodes[0], JSON.stringify(nccl)).toMatchObject({
      status: 'inconclusive',
      reason: expect.stringContaining('nccl.all-nodes'),
    });
  const html = await rest.call('POST', `/v1/runs/${run.id}/report`, { profile: 'h100-sxm' });
  expect(html.body).toMatch(/<title>[^<]*what-if under h100-sxm/);
  expect((await rest.call('POST', `/v1/runs/${run.id}/report?format=bundle`, { profile: 'h100-sxm' })).status).toBe(
    422,
  );
  expect((await rest.get('/v1/nodes')).nodes).toEqual(run.nodes);
  expect(await rest.get(`/v1/runs/${run.id}`)).toEqual(run);
});

test('metrics give each rail its figures, and the Grafana file and the alerts name only metrics that exist', async () => {
  const metrics = await rest.get('/metrics');
  const sample = (series) =>
    Number(
      metrics
        .split('\n')
        .find((line) => line.startsWith(`${series},simulated="true"} `))
        ?.split(' ')[1],
    );
  expect(
    sample('gpugate_bandwidth_bytes_per_second{node="gpu0002",measure="rail/all_reduce",rail="3"') / 1e9,
  ).toBeCloseTo(23, 1);
  expect(sample('gpugate_collective_p99_seconds{node="gpu0001",measure="rail/p99",rail="3"')).toBeCloseTo(0.012, 2);
  expect(sample('gpugate_node_findings{node="gpu0002",code="rail.bandwidth",severity="fail"')).toBe(1);
  expect(sample('gpugate_node_status{node="gpu0001",status="pass"')).toBe(1);
  const files = ['alerts.yaml', 'grafana.json'].map((name) => readFileSync(`server/deploy/monitoring/${name}`, 'utf8'));
  for (const name of files.join().match(/gpugate_\w+/g)) expect(metrics).toContain(`# TYPE ${name} gauge`);
});

test('[long] a diff shows a changed part and version, and the figures that moved', async () => {
  edits.gpu0003 = (text) =>
    text.replace('SIM0000031', 'SPARE00001').replace(/<vbios_version>[^<]*/g, '<vbios_version>97.00');
  const later = await rest.run({
    nodes: 'gpu[0001,0003]',
    profile: { name: 'later', extends: 'h800-sxm', validForDays: 7 },
  });
  const diff = await rest.get(`/v1/runs/${run.id}/diff/${later.id}`);
  expect(diff).toMatchObject({
    onlyBefore: 'gpu0002 gpu0004 gpu0005 gpu0006'.split(' '),
    onlyAfter: [],
    drifts: [],
    clearedFindings: [],
  });
  expect(diff.inventory).toMatchObject([
    { hostlist: 'gpu0003', what: 'vbios', after: '97.00' },
    { before: 'SIM0000031', after: 'SPARE00001' },
  ]);
  expect(diff.limits).toContainEqual({ what: 'validForDays', before: '30', after: '7' });
  expect((await cli('diff', later.id)).stdout).toContain('nothing was compared');
  expect((await cli('diff', run.id)).stdout).toMatch(/Parts and versions\n.*vbios.*\n.*SIM0000031 -> SPARE00001/);

  const before = await reportAs('json');
  const after = structuredClone(before);
  after.measures.find(({ id }) => id === 'rail/all_reduce').values.gpu0004['rail 5'] *= 0.88;
  expect(diffOf(before, after, 10).drifts).toMatchObject([
    { node: 'gpu0004', part: 'rail 5', percent: -12, worse: true },
  ]);
  expect(diffOf(before, after, 15).drifts).toEqual([]);
});

test('the quick heatmap of a run under way shows the same bad pairs as its report', async () => {
  const store = openReadOnly(join(dataDir, 'gpugate.db'));
  onTestFinished(store.close);
  const badIn = ({ pairMaps }) => pairMaps.map(({ lane, pairs }) => [lane, pairs.filter(({ symptom }) => symptom)]);
  const pairs = pairsSoFar(store, run.id);
  expect(badIn(pairs)).toEqual(badIn(buildReport(store, { kind: 'run', id: run.id })));
  expect(heatmapsOf(pairs)).toContain('Heatmap of rail 7');
});

test('lists take filters and pages', async () => {
  async function pages(path, key) {
    const all = [];
    for (let after = ''; after !== undefined; ) {
      const page = await rest.get(`${path}${after && `&after=${after}`}`);
      all.push(page[key].map(({ name, id }) => name ?? id));
      after = page.next;
    }
    return all;
  }
  expect(await pages('/v1/nodes?status=fail,expired&nodes=gpu[0002,0004-0006]&limit=1', 'nodes')).toEqual([
    ['gpu0002'],
    ['gpu0006'],
  ]);
  expect(await pages('/v1/nodes?code=rail.bandwidth&gate=deny', 'nodes')).toEqual([['gpu0002']]);
  expect((await pages('/v1/runs?limit=1', 'runs')).flat()).toEqual(
    (await rest.get('/v1/runs')).runs.map(({ id }) => id),
  );
  expect(await pages('/v1/runs?node=gpu0002&state=done', 'runs')).toEqual([[run.id]]);
  const attempts = await pages(`/v1/runs/${run.id}/attempts?node=gpu0002&rail=3&limit=3`, 'attempts');
  expect(attempts.flat()).toEqual(run.nodes[1].findings[0].evidence.map((line) => /attempt (\S+):/.exec(line)[1]));
  for (const query of ['status=bad', 'limit=0', 'limit=x'])
    expect((await rest.call('GET', `/v1/nodes?${query}`)).status).toBe(400);
});

test('the audit log has every change and who made it, and no token, refusal or reading', async () => {
  const { token, id } = (await rest.call('POST', '/v1/tokens', { role: 'operator', name: 'buyer' })).body;
  const asBuyer = { authorization: `Bearer ${token}` };
  await rest.call(
    'POST',
    '/v1/deliveries',
    { name: 'audited', description: token, nodes: 'n1', profile: 'h800-sxm' },
    asBuyer,
  );
  await rest.call('DELETE', '/v1/deliveries/audited', undefined, asBuyer);
  await rest.call('DELETE', `/v1/tokens/${id}`);
  const { entries } = await rest.get('/v1/audit?limit=1000');
  expect(entries.slice(0, 3)).toMatchObject([
    { action: 'DELETE /v1/tokens/{id}', subject: `/v1/tokens/${id}`, actor: expect.stringMatching(/^admin token/) },
    {
      action: 'POST /v1/deliveries',
      subject: '/v1/deliveries/audited',
      actor: `operator token ${id} (buyer)`,
      detail: { nodes: 'n1' },
    },
    { action: 'POST /v1/tokens', subject: `/v1/tokens/${id}`, detail: { role: 'operator' } },
  ]);
  expect(entries.filter(({ action }) => action === 'POST /v1/join').map(({ actor }) => actor)).toContain(
    'agent gpu0001',
  );
  expect((await rest.get('/v1/audit?match=gpu0004')).entries.map(({ subject }) => subject)).toEqual([
    `/v1/runs/${run.id}`,
    '/v1/join',
  ]);
  expect(JSON.stringify(entries)).not.toMatch(/gg_[a-z]+_[0-9a-f]|BEGIN|\/judge/);
  expect((await cli('audit', run.id)).stdout).toMatch(/^WHEN.*\n.*POST \/v1\/runs .*\n$/);
});

test('the audit log says which node was repaired', async () => {
  const { body } = await rest.call('POST', '/v1/nodes/gpu0005/repaired', { note: 'a new fan' });
  await rest.ended(body.run.id);
  expect((await rest.get('/v1/audit?match=gpu0005')).entries[0]).toMatchObject({
    subject: `/v1/runs/${body.run.id}`,
    detail: { name: 'gpu0005', note: 'a new fan' },
  });
});

test('a body may come in chunks, within the same limit', async () => {
  const post = (text) =>
    fetch(`${fleet.url}/v1/tokens`, {
      method: 'POST',
      headers: { authorization: `Bearer ${fleet.adminToken}`, 'content-type': 'application/json' },
      body: new Blob([text]).stream(),
      duplex: 'half',
    });
  expect((await post('{"role": "read"}')).status).toBe(201);
  expect((await post(' '.repeat(4 * MiB + 1))).status).toBe(413);
});

test('the event stream gives progress and then the run, and a report waits for the end', async () => {
  const gate = pairGate();
  const held = await fleetOf({ nodes: 2 }, { wrapHost: gate.wrapHost });
  const { id } = (await held.call('POST', '/v1/runs', { nodes: 'gpu[0001-0002]' })).body;
  await gate.whenHolding(1);
  expect((await held.call('GET', `/v1/runs/${id}/report`)).status).toBe(409);
  const response = await fetch(`${held.url}/v1/runs/${id}/events`, {
    headers: { authorization: `Bearer ${held.adminToken}` },
  });
  let text = '';
  for await (const chunk of response.body) {
    text += Buffer.from(chunk);
    if (text.includes('event: progress')) gate.open();
  }
  const events = [...text.matchAll(/event: (\w+)\ndata: (.*)\n\n/g)].map(([, event, data]) => [
    event,
    JSON.parse(data),
  ]);
  expect([events[0], events.at(-1)]).toMatchObject([
    ['progress', { stage: 'pairs' }],
    ['end', { id, state: 'done', accepted: true }],
  ]);
});
