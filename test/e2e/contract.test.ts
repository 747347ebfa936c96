import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { fleetOf } from '../support/fleet.ts';
import { checkedRestOf } from '../support/openapi.ts';

const CONTRACT = parse(
  /### A whole contract[\s\S]*?```yaml\n([\s\S]+?)```/.exec(readFileSync('docs/delivery.md', 'utf8'))[1],
);
const PATH = '/v1/deliveries/po-17';
const RUN_MS = 900_000;

/** One for each term. */
const BREACHES = [
  { kind: 'slow-nic', node: 3, rail: 5, factor: 0.6 },
  { kind: 'bad-path', node: 6, other: 21, rail: 2, factor: 0.5 },
  { kind: 'at-scale', node: 27, minNodes: 20, symptom: 'slow' },
  { kind: 'at-scale', node: 9, minNodes: 4, symptom: 'slow', factor: 0.85 },
  { kind: 'slow-rank', node: 17, rail: 3, factor: 0.7 },
  { kind: 'slow-storage', node: 14, factor: 0.4 },
  { kind: 'slow-file-system', factor: 0.4 },
  { kind: 'crashing-gpu', node: 30, rail: 1, rounds: [5, 9] },
];

test("[long] the manual's contract refuses a breach of each term, and is signed once they are mended", {
  timeout: 3 * RUN_MS,
}, async () => {
  const fleet = await fleetOf({ nodes: 32, fabric: 'roce', seed: 18, noise: 0.005, faults: BREACHES });
  const { call, get } = await checkedRestOf(fleet);
  const terms = { name: 'po-17', nodes: 'gpu[0001-0032]', profile: { ...CONTRACT, provisional: [] } };
  expect((await call('POST', '/v1/deliveries', terms)).status).toBe(201);
  const runIt = async (body = {}) => fleet.ended((await call('POST', `${PATH}/runs`, body)).body.id, RUN_MS);
  const tableOf = async () => (await get(`${PATH}/report?format=json`)).terms;

  const first = await runIt();
  const failuresIn = (findings) => findings.flatMap(({ severity, code }) => (severity === 'fail' ? code : []));
  const failed = first.nodes.filter(({ status }) => status === 'fail');
  expect([failed.map(({ name, findings }) => `${name} ${failuresIn(findings)}`), failuresIn(first.fabric)]).toEqual([
    [
      'gpu0003 rdma.bandwidth',
      'gpu0009 nccl.scale',
      'gpu0014 storage.bandwidth',
      'gpu0017 training.rate',
      'gpu0027 nccl.all-rails-bandwidth',
      'gpu0030 burn-in.errors',
    ],
    ['fabric.path', 'fabric.path', 'storage.bandwidth'],
  ]);
  const unmet = (await tableOf()).filter(({ state }) => state === 'failed').map(({ check = 'nodes' }) => check);
  expect(new Set(unmet)).toEqual(
    new Set(['nodes', 'rdma.write', 'storage', 'training', 'nccl.all-nodes', 'nccl.scale', 'burn-in']),
  );
  expect((await call('POST', `${PATH}/sign`, {})).status).toBe(409);

  for (const fault of fleet.faults) Object.assign(fault, { factor: 1, minNodes: 99, rounds: [] });
  for (const { name } of failed) {
    const { run } = (await call('POST', `/v1/nodes/${name}/repaired`, { note: 'mended' })).body;
    await call('POST', `/v1/runs/${run.id}/cancel`);
  }
  const { todo } = await get(PATH);
  const [, unburnt] = /Burn in the rest: gpugate delivery run po-17 '(.+)'/.exec(todo.join('\n'));
  expect([unburnt, todo.at(-1)]).toEqual(['gpu[0027,0030]', expect.stringMatching(/--plan standard$/)]);
  await runIt({ nodes: unburnt });
  await runIt({ plan: 'standard' });

  expect((await get(PATH)).reasons).toEqual([]);
  expect((await call('POST', `${PATH}/sign`, {})).body.state).toBe('signed');
  const table = await tableOf();
  const html = await get(`${PATH}/report?format=html`);
  expect(table.filter(({ state }) => state !== 'met')).toEqual([]);
  expect(html).toMatch(
    /Required.*Measured.*Met.*Any 16 nodes together.*24 h, no errors.*Parts to repair.*Figures against nodes/s,
  );
});
