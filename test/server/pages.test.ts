// The pages as the server renders them. `npm run rig -- browser` has what takes a browser.

import { parse } from 'csv-parse/sync';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { nodesLines } from '../../cli/output/verdicts.ts';
import { FindingCards } from '../../server/web/parts/findings.tsx';
import { range } from '../../shared/collections.ts';
import { DAY_MS } from '../../shared/units.ts';
import { nodeName } from '../../sim/scenario.ts';
import { vendorCsvOf } from '../support/deliveries.ts';
import { fleetOf, pairGate } from '../support/fleet.ts';
import { liveFleetOf } from '../support/live.ts';
import { createSandbox } from '../support/processes.ts';

const QUICK = { name: 'quick', extends: 'h800-sxm', plan: 'quick', validForDays: 2 };
const wordsIn = (html) =>
  html
    .replace(/<(style|svg)[\s\S]*?<\/\1>|<[^>]+>/g, ' ')
    .replaceAll('&#39;', "'")
    .replace(/\s+/g, ' ');

async function pagesOf({ url, adminToken }, token = adminToken) {
  const post = (path, fields, headers = {}) =>
    fetch(url + path, { method: 'POST', body: new URLSearchParams(fields), headers, redirect: 'manual' });
  const [cookie] = (await post('/ui/sign-in', { token })).headers.get('set-cookie').split(';');
  const html = async (path) => (await fetch(`${url}/ui${path}`, { headers: { cookie } })).text();
  return {
    html,
    words: async (path) => wordsIn(await html(path)),
    post: (node, fields) => post(`/ui/nodes/${node}/actions`, fields, { cookie }),
  };
}

const waive = ({ call }, nodes, codes, untilMs = Date.now() + DAY_MS) =>
  call('POST', '/v1/waivers', { nodes, codes, author: 'a', reason: 'r', expiresAt: new Date(untilMs).toISOString() });

test("[long] status, Fleet, a node's page and its report agree after any runs, faults, waivers, repairs and expiry", async () => {
  const fleet = await liveFleetOf({ nodes: 3 });
  const { call, clock } = fleet;
  const settled = ({ body }) =>
    fleet.ticking(async () => expect((await fleet.get(`/v1/runs/${(body.run ?? body).id}`)).state).toBe('done'), 20);
  const STEPS = {
    run: () => call('POST', '/v1/runs', { nodes: fleet.all, plan: 'quick', profile: QUICK }).then(settled),
    async xid(number) {
      const before = JSON.stringify(fleet.node(number));
      if (fleet.node(number).findings.some(({ code }) => code === 'kernel.xid')) return;
      fleet.machine(number).xid(79);
      await fleet.eventually(() => expect(JSON.stringify(fleet.node(number))).not.toBe(before));
    },
    waive: (number) => waive(fleet, nodeName(number), ['kernel'], clock.nowMs() + DAY_MS),
    repair: (number) => call('POST', `/v1/nodes/${nodeName(number)}/repaired`, { note: 'n' }).then(settled),
    quarantine: (number) =>
      call('POST', `/v1/quarantine${fleet.node(number).quarantine ? '/release' : ''}`, {
        nodes: nodeName(number),
        reason: 'q',
      }),
    maintain: (number) => fleet.maintain(nodeName(number), DAY_MS / 2),
    wait: () => fleet.pass(0.7 * DAY_MS),
  };
  const step = fc.tuple(fc.constantFrom(...Object.keys(STEPS), 'wait', 'xid'), fc.integer({ min: 1, max: 2 }));
  const seed = Number(process.env.GPUGATE_SEED ?? 1);
  const seen = new Set();
  for (const [name, number] of fc.sample(step, { numRuns: 30, seed })) {
    await STEPS[name](number);
    const node = nodeName(number);
    const pages = await pagesOf(fleet);
    const verdict = await fleet.get(`/v1/nodes/${node}`);
    const printed = nodesLines([verdict]).join('\n');
    const [, status, gate] = new RegExp(`^${node} +(\\w+) +(\\w+)`, 'm').exec(printed);
    const [tile] = new RegExp(`(?<=aria-label="${node}: )[^"]+`).exec(await pages.html(''));
    const [page, report] = await Promise.all(['', '/report'].map((path) => pages.words(`/nodes/${node}${path}`)));
    seen.add(tile);

    expect(tile.split(',')[0], name).toBe(status);
    const notes = printed.match(/^(?:Waiver \S+|Quarantined|In maintenance)/gm) ?? [];
    for (const text of [page, report]) {
      expect(text, name).toMatch(new RegExp(`Status . ${status} Gate ${gate} `));
      expect(text.match(/Waiver w-\w+|Quarantined|In maintenance/g) ?? [], name).toEqual(notes);
    }
    expect([/✓ Accepted/.test(report), /return ticket/.test(report)], name).toEqual([
      status === 'pass',
      status === 'fail',
    ]);
    expect(/waived|quarantined|maintenance/.test(tile), name).toBe(
      /^(?:Quarantined|In maintenance)/m.test(printed) ||
        (status === 'pass' && /^Waiver (?!.*nothing now)/m.test(printed)),
    );
  }
  expect(seen.size).toBeGreaterThan(4);
});

test('[long] each fault is shown where it lies, and a waiver wherever it counts', async () => {
  const faults = [
    { kind: 'slow-nic', node: 1, rail: 2, factor: 0.5 },
    { kind: 'slow-gpu', node: 2, rail: 3, factor: 0.5 },
    { kind: 'slow-uplink', leaf: 2, rail: 1, factor: 0.5 },
  ];
  const fleet = await fleetOf({ nodes: 9, nodesPerLeaf: 3, faults });
  const { call } = fleet;
  const places = range(9).flatMap((at) =>
    range(8).map((rail) => ({ node: nodeName(at + 1), rail, rack: `R${9 - at}`, leaf: `leaf${Math.floor(at / 3)}` })),
  );
  await call('POST', '/v1/topology', { places });
  const vendorCsv = vendorCsvOf(9).replace(/(gpu0004,\w+,)\w+/, '$1OTHER123');
  await call('POST', '/v1/deliveries', { name: 'd', vendorCsv, profile: 'h800-sxm' });
  await call('PATCH', '/v1/deliveries/d', { minAccepted: 8 });
  const run = await fleet.ended((await call('POST', '/v1/deliveries/d/runs', {})).body.id);
  const { html, words } = await pagesOf(fleet);

  // Behind the uplink.
  expect(await words('/nodes/gpu0008')).toMatch(/The fabric . fail fabric\.uplink .* Remedy\. .* attempt \d/);
  expect(await words('/nodes/gpu0008/report')).toMatch(/acceptance report Node gpu0008 .* held up by a fault outside/);
  expect(await html('')).toContain('<option>fabric.uplink</option>');
  expect((await html('?code=fabric.uplink')).match(/(?<=aria-label=")gpu\d+/g).sort()).toEqual([
    'gpu0007',
    'gpu0008',
    'gpu0009',
  ]);
  expect(await words('/fabric')).toMatch(
    /gpu\[0001-0003\] leaf0 leaf0 leaf0 ✕ gpu0001 .* gpu\[0007-0009\] leaf2 leaf2 ✕ fabric\.uplink leaf2/,
  );

  // The wrong serial.
  const fitted = /OTHER123; GPU 0 .*0000:\w\w:00\.0.* has \w+, which the list does not/;
  expect(await words('/nodes/gpu0004')).toMatch(fitted);
  expect(await words('/nodes/gpu0004/report')).toMatch(/return ticket .* Not accepted .*OTHER123/);
  expect(await words('/deliveries/d')).toMatch(fitted);
  expect(await words('?code=delivery.serial')).toMatch(fitted);
  expect((await html('?status=wrong-parts')).match(/(?<=aria-label=")gpu[^"]+/g)).toEqual([
    'gpu0004: pass, wrong parts',
  ]);
  const sandbox = createSandbox();
  onTestFinished(sandbox.close);
  const status = (...args) =>
    sandbox.run(['status', ...args], { GPUGATE_URL: fleet.url, GPUGATE_TOKEN: fleet.adminToken });
  const printed = await status('gpu[0004-0005]');
  expect(printed).toMatchObject({ code: 0, stdout: expect.stringMatching(fitted) });
  expect(printed.stdout).toMatch(/^gpu0004 +pass +allow +\S+ +wrong parts\ngpu0005 +pass +allow +\S+$/m);
  expect((await status('gpu0005')).stdout).not.toMatch(/OTHER123|vendor/);
  expect(Object.keys(await fleet.get('/v1/nodes'))).toEqual(['nodes']);
  expect((await fleet.get('/v1/nodes?include=wrongParts&limit=3')).wrongParts).toEqual([]);
  expect(await words('/deliveries/d')).not.toMatch(/minAccepted|DeliveryStatus/);
  expect(await words('/deliveries')).toMatch(/ d ✕ not accepted/);

  const slow = run.nodes[1].findings[0];
  const attempt = await words(`/runs/${run.id}/attempts/${/\d+\.\d+/.exec(slow.evidence[0])}`);
  expect(attempt).toMatch(/Stage testing each GPU .* Measure( GPU \d)?( \(?\S+:00\.0\)?){8} Limits .*✕/);
  expect(await words(`/runs/${run.id}`)).toMatch(
    /Not accepted .* Parts to repair .* Nodes .* Measurements .*✕ gpu0002 .*✕ gpu0001 rail 2/,
  );
  const [pair] = /\d+\.\d+/.exec(run.nodes[0].findings[0].evidence[0]);
  expect(await words(`/runs/${run.id}/attempts/${pair}`)).toMatch(/all_reduce of 512 MiB GB\/s ✕ 2\d\S* floor 42.5/);
  expect(await words('/nodes/gpu0001')).not.toMatch(/closing/);
  expect(await words('/runs?after=absent')).toMatch(/no run absent to list older/);
  const repairs = parse(await html('/repairs.csv'), { columns: true });
  expect(repairs.map(({ rack, node, slot, serial }) => [rack, node, Boolean(slot), Boolean(serial)])).toEqual([
    ['R6', 'gpu0004', true, true],
    ['R8', 'gpu0002', true, true],
    ['R9', 'gpu0001', true, true],
    ['', '', false, false],
  ]);

  const { id } = (await waive(fleet, 'gpu[0001,0005]', ['rail.bandwidth'])).body;
  expect(await words('')).toMatch(new RegExp(`gpu0001 .* Waiver ${id} of rail.bandwidth`));
  expect(await words('/nodes/gpu0005')).toMatch(new RegExp(`Waiver ${id} .* which excuses nothing now`));
  expect(await words('/nodes/gpu0005/report')).toMatch(
    /Accepted It passed every check that the profile requires Waiver/,
  );
  expect(await words('/deliveries/d')).toMatch(/A waiver excuses something on gpu0001 /);
  expect((await fleet.get('/v1/deliveries/d')).nodes.filter(({ waived }) => waived)).toHaveLength(1);

  const [, serial] = /has (\w+), which the list does not/.exec(await words('/nodes/gpu0004'));
  const substitutions = [{ from: 'OTHER123', to: serial }];
  await fleet.ended((await call('POST', '/v1/nodes/gpu0004/repaired', { note: 'n', substitutions })).body.run.id);
  for (const text of [await words(''), (await status()).stdout]) expect(text).not.toMatch(/wrong parts|OTHER123/);
  await call('PATCH', '/v1/deliveries/d', { vendorCsv: vendorCsv.replace('OTHER123', 'OTHER456') });
  expect(await words('')).toMatch(/1 wrong parts .*OTHER456/);
});

test('[long] a running run shows its nodes, stages and time left, and once cancelled accepts nobody', async () => {
  let gate = pairGate();
  gate.open();
  const fleet = await fleetOf(
    { nodes: 2 },
    { wrapHost: (host) => ({ ...host, startWorker: (env) => gate.wrapHost(host).startWorker(env) }) },
  );
  const request = { nodes: 'gpu[0001-0002]', plan: 'quick', profile: QUICK };
  await fleet.run(request);
  await fleet.run(request);
  gate = pairGate();
  const { id } = (await fleet.call('POST', '/v1/runs', request)).body;
  await gate.whenHolding(1);
  const { words } = await pagesOf(fleet);
  const { round } = (await fleet.get(`/v1/runs/${id}`)).progress;
  await expect
    .poll(() => words(`/runs/${id}`), { timeout: 60_000 })
    .toMatch(
      new RegExp(`Round ${round}, measuring pairs: .* About .* left.* probing testing each GPU .* ▶ gpu0001 ▶ gpu0002`),
    );
  await fleet.call('POST', `/v1/runs/${id}/cancel`);
  expect(await words(`/runs/${id}/report?node=gpu0001`)).toMatch(/Not accepted: no verdict yet The run was cancelled/);
  expect(await words('/nodes/gpu0001/report')).toMatch(/✓ Accepted .* Measurements .* all_reduce/);
  expect(await words('/nodes/gpu0001')).toMatch(/Trends .* 2 runs; the lowest now/);
});

test('a report with no fault and no verdict says on its first page what was not measured', async () => {
  const fleet = await fleetOf({ nodes: 1 });
  const { id } = await fleet.run({
    nodes: 'gpu0001',
    profile: { ...QUICK, plan: 'standard', training: { minMfu: 0.1 } },
  });
  const report = await (await pagesOf(fleet)).words(`/runs/${id}/report`);
  expect(report).toMatch(/Not measured on gpu0001: there was no other working node .* Parts to repair/);
  expect(report).not.toMatch(/Figures against nodes/);
});

test('a GPU that falls out of a node is named by its slot', async () => {
  const fleet = await liveFleetOf({ nodes: 1 });
  await fleet.run({ nodes: fleet.all, plan: 'quick' });
  fleet.machine(1).loseGpu();
  await fleet.ticking(() => expect(fleet.node(1).reason).toMatch(/7 GPUs, not 8; .* 0000:\w\w:00\.0/));
});

test("an action needs an operator and the session's own form, and is audited", async () => {
  const fleet = await fleetOf({ nodes: 1 });
  const sessionOf = async (role) => pagesOf(fleet, (await fleet.call('POST', '/v1/tokens', { role })).body.token);
  const [reader, operator, other] = await Promise.all(['read', 'operator', 'operator'].map(sessionOf));
  const keyOf = async ({ html }) => /name="key" value="([^"]+)/.exec(await html('/nodes/gpu0001'))?.[1];
  const key = await keyOf(operator);
  const hold = { action: 'quarantine', reason: 'noisy fan' };
  const statusOf = async (session, fields) => (await session.post('gpu0001', fields)).status;
  expect(await keyOf(reader)).toBeUndefined();
  expect(
    await Promise.all([
      statusOf(reader, { ...hold, key }),
      statusOf(operator, hold),
      statusOf(other, { ...hold, key }),
    ]),
  ).toEqual([403, 403, 403]);
  expect(wordsIn(await (await operator.post('gpu0001', { ...hold, key, reason: ' ' })).text())).toMatch(
    /Nothing was changed .*reason: it may not be empty/,
  );
  expect((await fleet.get('/v1/nodes/gpu0001')).gate).toBe('allow');

  for (const fields of [
    hold,
    { action: 'maintain', hours: '2' },
    { action: 'waive', finding: 'rail rail 2', author: 'a', reason: 'r', days: '1' },
  ])
    expect(await statusOf(operator, { ...fields, key })).toBe(303);
  const { quarantine, maintenance, waivers } = await fleet.get('/v1/nodes/gpu0001');
  expect([quarantine.reason, Boolean(maintenance), waivers[0].part]).toEqual(['noisy fan', true, 'rail 2']);
  for (const action of ['release', 'end-maintenance', 'revoke'])
    await statusOf(operator, { action, key, waiver: waivers[0].id });
  expect(await operator.words('/nodes/gpu0001')).not.toMatch(/Quarantined|In maintenance|Waiver w-/);
  const audited = JSON.stringify(await fleet.get('/v1/audit')).match(/"actor":"operator token/g);
  expect(audited).toHaveLength(6);
});

test.each([
  [25, 'Allowed'],
  [5, 'Required'],
])('a figure of %d against a limit of 10 calls that %s', (observed, word) => {
  const finding = { node: 'n', code: 'c', severity: 'fail', message: 'm', remedy: 'r', evidence: [] };
  const html = FindingCards({ items: [{ ...finding, observed, expected: 10, unit: '%' }] });
  expect(wordsIn(String(html))).toContain(`${word} 10 %`);
});

test('[long] one fault is one repair, and spoils no other figure', async () => {
  const faults = [
    { kind: 'missing-gpu', node: 2, rail: 2 },
    { kind: 'wrong-data', node: 6 },
    { kind: 'slow-uplink', leaf: 2, rail: 1, factor: 0.6 },
  ];
  const fleet = await fleetOf({ nodes: 12, nodesPerLeaf: 4, faults });
  const vendorCsv = vendorCsvOf(12).replace('SIM0000040', 'OTHER123');
  await fleet.call('POST', '/v1/deliveries', { name: 'd', vendorCsv, profile: 'h800-sxm', minAllNodesGBps: 100 });
  await fleet.ended((await fleet.call('POST', '/v1/deliveries/d/runs', {})).body.id);
  const { html, words } = await pagesOf(fleet);

  const repairs = parse(await html('/repairs.csv'), { columns: true });
  expect(repairs.map(({ node, code, serial }) => `${node} ${code} ${serial}`.trim()).sort()).toEqual([
    'fabric.uplink',
    'gpu0002 gpu.count SIM0000022',
    'gpu0004 delivery.serial SIM0000040',
    'gpu0006 nccl.wrong-data SIMNODE000006',
  ]);
  for (const path of ['', '/deliveries/d']) expect(await words(path)).toMatch(/ 1 wrong parts/);
  const report = await words('/deliveries/d/report');
  expect(report).toMatch(/All nodes together: .{0,80} GB\/s; only 6 nodes took part \? open/);
  expect(report).not.toMatch(/gpu0006 rail 1/);
});

test('[long] beside a missing GPU, each swapped part keeps its own row and serial', async () => {
  const faults = [1, 2, 3].map((node) => ({ kind: 'missing-gpu', node, rail: 2 }));
  const fleet = await fleetOf({ nodes: 8, faults });
  const vendorCsv = vendorCsvOf(8)
    .replace('SIMNODE000001', 'CHASSIS1')
    .replace('SIMNODE000002', 'CHASSIS2')
    .replace('SIM0000025', 'CARD25')
    .replace('SIM0000035', 'CARD35');
  await fleet.call('POST', '/v1/deliveries', { name: 'd', vendorCsv, profile: QUICK });
  await fleet.ended((await fleet.call('POST', '/v1/deliveries/d/runs', {})).body.id);
  const { html, words } = await pagesOf(fleet);

  const repairs = parse(await html('/repairs.csv'), { columns: true });
  expect(repairs.map(({ node, part, serial }) => `${node}|${part}|${serial}`)).toEqual([
    'gpu0001|a missing GPU|SIM0000012',
    'gpu0001|system|SIMNODE000001',
    // Nothing says which of two listed GPUs is gone and which was swapped, so neither is pinned on a slot.
    'gpu0002|a missing GPU|',
    'gpu0002|system|SIMNODE000002',
    'gpu0002||SIM0000022',
    'gpu0002||CARD25',
    'gpu0003|a missing GPU|',
    'gpu0003||SIM0000032',
    'gpu0003||CARD35',
  ]);
  expect(await words('/nodes/gpu0001')).not.toMatch(/SIM0000012; system/);
  for (const path of ['/nodes/gpu0002', '/deliveries/d/report?node=gpu0002'])
    expect(await words(path), path).toMatch(/CHASSIS2; system has SIMNODE000002, which/);
});

test("[long] where the list states no kinds, a missing GPU's serial is not pinned on the chassis", async () => {
  const fleet = await fleetOf({ nodes: 4, faults: [{ kind: 'missing-gpu', node: 1, rail: 2 }] });
  const rows = parse(vendorCsvOf(4), { from: 2 }).flatMap(([node, _chassis, ...gpus]) =>
    gpus.map((serial) => `${node},${serial}`),
  );
  const vendorCsv = ['node,serial', ...rows, 'gpu0002,CHASSIS2'].join('\n');
  await fleet.call('POST', '/v1/deliveries', { name: 'd', vendorCsv, profile: QUICK });
  await fleet.ended((await fleet.call('POST', '/v1/deliveries/d/runs', {})).body.id);

  const repairs = parse(await (await pagesOf(fleet)).html('/repairs.csv'), { columns: true });
  expect(repairs.map(({ node, part, serial }) => `${node}|${part}|${serial}`)).toEqual([
    'gpu0001|a missing GPU|',
    'gpu0001||SIM0000012',
    'gpu0002|system|SIMNODE000002',
  ]);
});
