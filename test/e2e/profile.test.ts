import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { fleetOf } from '../support/fleet.ts';
import { createSandbox } from '../support/processes.ts';

function sandboxed() {
  const sandbox = createSandbox();
  onTestFinished(sandbox.close);
  return sandbox;
}

test('list, show, validate and schema', async () => {
  const { run, write } = sandboxed();
  expect((await run(['profile', 'list'])).stdout.match(/^\S+/gm)).toEqual(
    expect.arrayContaining([
      'a100-sxm',
      'a800-sxm',
      'h100-sxm',
      'h200-sxm',
      'h800-sxm',
      'b200-sxm',
      'h20-sxm',
      'gb200',
      'pcie-gpu',
      'lab-100g',
    ]),
  );
  const shown = (await run(['profile', 'show', 'h800-sxm'])).stdout;
  expect(parse(shown).provisional).toContain('nvlink.links');
  expect(
    (await run(['profile', 'validate', write('shown.yaml', shown), `${process.cwd()}/docs/roce-three-networks.yaml`]))
      .code,
  ).toBe(0);
  expect(await run(['profile', 'validate', write('bad.yaml', 'name: x\nversions:\n  driver: <580')])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/bad.yaml:3: versions.driver: .*a least version/),
  });
  expect(JSON.parse((await run(['profile', 'schema'])).stdout).properties.gpus.additionalProperties).toBe(false);
});

test('[long] a learnt profile passes the nodes that it came from, and fails a lesser one', async () => {
  const fleet = await fleetOf({
    nodes: 5,
    faults: [
      { kind: 'slow-nic', node: 4, rail: 1, factor: 0.85 },
      { kind: 'missing-gpu', node: 5, rail: 0 },
    ],
  });
  const learn = (nodes) =>
    sandboxed().run(['profile', 'learn', nodes], { GPUGATE_URL: fleet.url, GPUGATE_TOKEN: fleet.adminToken });
  expect(await learn('gpu[0001,0005]')).toMatchObject({ code: 2, stderr: expect.stringContaining('not alike') });

  await fleet.run({ nodes: 'gpu[0001-0003]' });
  const profile = parse((await learn('gpu[0001-0003]')).stdout);
  expect(profile).toMatchObject({
    gpus: { count: 8 },
    nvlink: { links: 8 },
    rdma: { ports: 8, rateGbps: 400 },
    versions: { driver: ['570.172.08'] },
  });
  expect(profile.nccl.rails).toEqual({ size: '512MiB', minBusbwGBps: 41.3 });
  expect((await fleet.run({ nodes: 'gpu[0001-0005]', profile })).reasons).toEqual(['2 nodes failed: gpu[0004-0005]']);
});
