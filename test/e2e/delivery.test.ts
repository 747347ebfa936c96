import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startSimFleet } from '../../sim/fleet.ts';
import { scenarioSchema } from '../../sim/scenario.ts';
import { printing, vendorCsvOf } from '../support/deliveries.ts';
import { restOf, silent } from '../support/fleet.ts';
import { createSandbox } from '../support/processes.ts';

const FLEET = { nodes: 64, nodesPerLeaf: 16, fabric: 'roce', seed: 3, noise: 0.01 };
const FAULTS = [
  { kind: 'slow-nic', node: 7, rail: 3, factor: 0.5 },
  { kind: 'missing-gpu', node: 20, rail: 2 },
  { kind: 'wrong-data', node: 33 },
];

test('[long] a delivery of 64 nodes on RoCE is refused, repaired, retested and signed, and its bundle verifies', {
  timeout: 600_000,
}, async () => {
  const sandbox = createSandbox();
  onTestFinished(sandbox.close);
  const dataDir = join(sandbox.dir, 'server');
  const start = async (scenario, options = {}) => {
    const started = await startSimFleet(scenarioSchema.parse(scenario), { dataDir, log: silent, ...options });
    onTestFinished(started.close);
    return { ...started, ...restOf(started) };
  };
  let fleet = await start({ ...FLEET, nodes: 63, faults: FAULTS });
  const cli = (...args) => sandbox.run(args, { GPUGATE_URL: fleet.url, GPUGATE_TOKEN: fleet.adminToken });
  const delivery = () => fleet.get('/v1/deliveries/po-17');

  // As Excel saves "Unicode text".
  sandbox.write('vendor.csv', Buffer.from(`\ufeff${vendorCsvOf(64).replaceAll(',', '\t')}`, 'utf16le'));
  // Few collectives and sizes, since 512 simulated GPUs share this process.
  const nccl = {
    sweep: { from: '512MiB' },
    node: { collectives: ['all_reduce'] },
    allNodes: { collectives: ['all_reduce'] },
  };
  sandbox.write('site.yaml', { name: 'site', extends: 'h800-sxm', rdma: { linkLayer: 'Ethernet' }, nccl });
  const terms = ['--csv', 'vendor.csv', '--profile', 'site.yaml', '--min-all-nodes', '160'];
  expect(await cli('delivery', 'create', 'po-17', ...terms)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('64 nodes and 576 serials'),
  });
  expect((await cli('delivery', 'status', 'po-17')).code).toBe(3);

  const first = await cli('delivery', 'run', 'po-17');
  expect(first.code).toBe(1);
  expect(first.stdout).toMatch(/Start the agent on gpu0064[\s\S]*Have gpu\[0007,0020,0033\] repaired/);
  expect((await delivery()).reasons).toEqual([
    '60 of 64 nodes accepted, and the terms ask for all',
    '3 nodes failed: gpu[0007,0020,0033]',
    '1 node never appeared: gpu0064',
    expect.stringContaining('has provisional limits'),
  ]);
  expect((await cli('delivery', 'sign', 'po-17')).code).toBe(1);
  const refusal = await fleet.get('/v1/deliveries/po-17/report?format=json');
  expect(refusal.toRepair.map(({ node, code, serial }) => [node, code, serial])).toEqual([
    ['gpu0007', expect.stringMatching(/bandwidth$/), '5151:0000:0007:0003'],
    ['gpu0020', 'gpu.count', 'SIMNODE000020'],
    ['gpu0033', 'nccl.wrong-data', 'SIMNODE000033'],
    ['gpu0020', 'delivery.serial', 'SIM0000202'],
    ['gpu0064', 'delivery.missing', undefined],
  ]);

  // The vendor mends all three, fits another GPU than the one listed, and brings the last node.
  await fleet.close();
  fleet = await start(FLEET, { wrapHost: printing({ gpu0020: (text) => text.replace('SIM0000202', 'SPARE00001') }) });
  for (const node of ['gpu0007', 'gpu0020', 'gpu0033']) {
    const { body } = await fleet.call('POST', `/v1/nodes/${node}/repaired`, { note: 'mended by the vendor' });
    expect((await fleet.ended(body.run.id)).accepted).toBe(true);
  }
  expect(await delivery()).toMatchObject({
    state: 'pending',
    allNodes: null,
    substitutions: [{ node: 'gpu0020', listed: 'SIM0000202', found: 'SPARE00001' }],
  });

  await fleet.call('PATCH', '/v1/deliveries/po-17', { agreeProvisional: true });
  expect((await cli('delivery', 'run', 'po-17')).code).toBe(0);
  const sign = (revision) => cli('delivery', 'sign', 'po-17', '--revision', revision, '--by', 'Purchasing', '--json');
  expect((await sign(refusal.delivery.revision)).code).toBe(2);
  const signed = JSON.parse((await sign((await delivery()).revision)).stdout);
  expect(signed).toMatchObject({
    state: 'signed',
    accepted: true,
    signature: { by: 'Purchasing' },
    allNodes: { nodeCount: 64 },
  });
  expect([signed.runs.length, signed.repairs.length]).toEqual([5, 3]);

  expect((await cli('delivery', 'report', 'po-17', '--output', 'po-17.tar.gz')).code).toBe(0);
  await fleet.close();
  const verify = () => sandbox.run(['verify', 'po-17.tar.gz', '--ca', 'server/ca.pem']);
  expect(await verify()).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/INTACT[\s\S]*Delivery po-17: accepted \(simulated\)/),
  });
  const bytes = readFileSync(join(sandbox.dir, 'po-17.tar.gz'));
  bytes[bytes.length >> 1] ^= 1;
  sandbox.write('po-17.tar.gz', bytes);
  expect((await verify()).code).toBe(1);
});
