import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { openAuthority } from '../../server/auth/authority.ts';
import { systemClock } from '../../shared/clock.ts';
import { openDataDir } from '../../shared/data-dir.ts';
import { writeHostRoot } from '../support/host-root.ts';
import { createSandbox } from '../support/processes.ts';

function sandboxed() {
  const sandbox = createSandbox();
  onTestFinished(sandbox.close);
  const noNccl = ['--config', sandbox.write('no-nccl.yaml', { nccl: { library: '/nowhere/libnccl.so.2' } })];
  return { ...sandbox, noNccl, node: (name, faults?) => writeHostRoot(join(sandbox.dir, `root-${name}`), faults) };
}

function expectOneMessage({ code, stdout, stderr }, exitCode, cause) {
  expect({ code, stdout, lines: stderr.trim().split('\n') }).toEqual({
    code: exitCode,
    stdout: '',
    lines: [expect.stringMatching(cause)],
  });
}

describe('check', () => {
  test('with no GPU says so, does not pass, and points to the demo', async () => {
    const { dir, run } = sandboxed();
    mkdirSync(join(dir, 'empty'));
    const { code, stdout, stderr } = await run(['check', '--host-root', 'empty'], { PATH: join(dir, 'empty') });
    expect([code, stderr]).toEqual([3, '']);
    expect(stdout).toMatch(/profile\.none\s+no NVIDIA GPU was found[\s\S]*npm run demo/);
  });

  test('--probes-only exits 0 on a healthy node without accepting it, and 1 on a fault', async () => {
    const { run, node } = sandboxed();
    const probe = async ({ flags, env }) => {
      const { code, stdout } = await run(['check', '--probes-only', '--json', ...flags], env);
      return { code, ...JSON.parse(stdout) };
    };
    expect(await probe(node('good'))).toMatchObject({ code: 0, accepted: false, profile: 'h800-sxm', findings: [] });
    expect(await probe(node('bad', [{ kind: 'port-down', node: 1, rail: 3 }]))).toMatchObject({
      code: 1,
      status: 'fail',
      gate: 'deny',
      findings: [{ code: 'rdma.port-down', part: 'mlx5_5:1', rail: 3 }],
    });
  });

  test('[long] names a missing libnccl once, and does not pass', async () => {
    const { run, node, noNccl } = sandboxed();
    const { flags, env } = node('n');
    const { code, stdout, stderr } = await run(['check', '--json', '--only', 'nccl.node', ...flags, ...noNccl], env);
    expect([code, stderr]).toEqual([3, '']);
    expect(JSON.parse(stdout)).toMatchObject({
      status: 'inconclusive',
      scope: 'node',
      findings: [
        { code: 'nccl.worker', severity: 'error', message: expect.stringContaining('libnccl.so.2 cannot be loaded') },
      ],
    });
  });
});

test('[long] pair listens at a host that is given with no port', async () => {
  const { start, node } = sandboxed();
  const { flags, env } = node('n');
  const first = start(['pair', '--listen', '127.0.0.1', ...flags], env);
  expect((await first.printed(/gpugate pair (\S+) /))[1]).toMatch(/^127\.0\.0\.1:\d+$/);
});

test('[long] wrong usage exits 2 with one message', async () => {
  const { run } = sandboxed();
  for (const [args, cause] of [
    ['run gpu[3-1]', /bad hostlist "gpu\[3-1\]": the range 3-1 runs backwards/],
    ['run', /a hostlist or --all/],
    ['run n1 --plan slow', /--plan must be one of/],
    ['status', /GPUGATE_URL/],
    ['check --nonsense', /unknown option/],
    ['check --profile none.yaml', /cannot read none.yaml: there is no such file/],
    ['check --host-root nowhere', /not a folder/],
    ['server --data-dir d --listen 7400', /HOST:PORT/],
    ['agent --data-dir d --listen 127.0.0.1:0 --server http://127.0.0.1:9', /--join-token-file/],
  ]) {
    expectOneMessage(await run(args.split(' ')), 2, cause);
  }
});

test('[long] a server and agent processes: verdicts, exit codes, and one clear message for each mishap', async () => {
  const { run, write, node, noNccl, startServer } = sandboxed();
  const server = await startServer();
  const startAgent = (name, faults?) => {
    const { flags, env } = node(name, faults);
    return server.startAgent(name, [...flags, ...noNccl], env);
  };
  const [, gone] = await Promise.all([startAgent('n1', [{ kind: 'missing-gpu', node: 1, rail: 0 }]), startAgent('n2')]);
  expect(await server.cli('status')).toMatchObject({ code: 3, stdout: expect.stringMatching(/n\[1-2\] +untested/) });

  const taken = server.url.replace('http://', '');
  expectOneMessage(
    await run(['server', '--data-dir', 'other', '--listen', taken]),
    3,
    /cannot listen on .* already in use/,
  );
  expectOneMessage(await run([...server.agentArgs('n3'), '--listen', taken]), 3, /cannot listen on .* already in use/);
  expectOneMessage(await run(['status'], { ...server.env, GPUGATE_TOKEN: 'wrong' }), 2, /refused the token/);
  expectOneMessage(
    await run([...server.agentArgs('n3'), '--join-token-file', write('bad', 'wrong')]),
    2,
    /not a join token/,
  );
  expectOneMessage(await server.cli('run', 'n[1-3]'), 2, /no agent has joined as n3/);

  await gone.stop();
  const unreachable = await server.cli('run', 'n2', '--json');
  expect(unreachable.code).toBe(3);
  expect(JSON.parse(unreachable.stdout).nodes[0].findings).toMatchObject([
    {
      code: 'agent.unreachable',
      message: `cannot reach the agent at 127.0.0.1:${gone.port}: nothing is listening there`,
    },
  ]);

  expect(await server.cli('run', '--all')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('found 7 GPUs, not 8'),
  });
  const status = await server.cli('status', 'n1', '--json');
  expect([status.code, JSON.parse(status.stdout)]).toEqual([1, { nodes: [await server.get('/v1/nodes/n1')] }]);

  expect((await server.stop()).code).toBe(0);
  expectOneMessage(await server.cli('status'), 3, /cannot reach the server .* nothing is listening/);
});

test('on an address that is not loopback the server speaks HTTPS, and an agent joins by the pin alone', async () => {
  const { run, start, write, dir, node } = sandboxed();
  const server = start(['server', '--data-dir', 'server', '--listen', '0.0.0.0:0']);
  const [, port] = await server.printed(/"url":"https:[^"]+:(\d+)"/);
  const env = {
    GPUGATE_URL: `https://127.0.0.1:${port}`,
    GPUGATE_TOKEN: readFileSync(join(dir, 'server/admin.token'), 'utf8'),
  };
  expectOneMessage(await run(['status'], env), 3, /not trusted; set GPUGATE_CA/);

  const { stdout } = await run(['token', 'create', '--role', 'join'], { ...env, GPUGATE_CA: 'server/ca.pem' });
  const args = [
    '--data-dir',
    'a',
    '--listen',
    '0.0.0.0:0',
    '--server',
    env.GPUGATE_URL,
    '--join-token-file',
    write('t', stdout),
  ];
  await start(['agent', '--name', 'n1', ...args, ...node('n1').flags]).printed(
    /"host":"127.0.0.1".*listed by the server/,
  );
});

test('[long] an agent waits for a server that is not up yet, and says why once', async () => {
  const { start, startServer } = sandboxed();
  const first = await startServer();
  await first.stop();
  const agent = start(first.agentArgs('n1'));
  await agent.printed(/nothing is listening there; retrying/);
  await startServer(first.url.replace('http://', ''));
  await agent.printed(/listed by the server/);
  expect((await agent.stop()).stderr.match(/retrying/g)).toHaveLength(1);
});

test("[long] an agent joins a server that has the site's own certificate", async () => {
  const { start, run, write, dir } = sandboxed();
  const site = await openAuthority(openDataDir(join(dir, 'site')), systemClock);
  const { keyPem, certificatePem } = await site.issueHttps(['127.0.0.1']);
  const tls = ['--tls-cert', write('site.pem', certificatePem), '--tls-key', write('site.key', keyPem)];
  const [, url] = await start(['server', '--data-dir', 'server', '--listen', '127.0.0.1:0', ...tls]).printed(
    /"url":"([^"]+)"/,
  );
  const env = {
    NODE_EXTRA_CA_CERTS: join(dir, 'site/ca.pem'),
    GPUGATE_URL: url,
    GPUGATE_TOKEN: readFileSync(join(dir, 'server/admin.token'), 'utf8'),
  };
  const token = write('t', (await run(['token', 'create', '--role', 'join'], env)).stdout);
  await start(
    [
      'agent',
      '--name',
      'n1',
      '--data-dir',
      'a',
      '--listen',
      '127.0.0.1:0',
      '--server',
      url,
      '--join-token-file',
      token,
    ],
    env,
  ).printed(/listed/);
  expect((await run(['status'], env)).stdout).toMatch(/n1 +untested/);
});

describe('demo', () => {
  test('[long] --json finds the planted faults, and exits as run does', async () => {
    const { code, stdout } = await sandboxed().run(['demo', '--json']);
    const run = JSON.parse(stdout);
    const failed = run.nodes
      .filter(({ status }) => status === 'fail')
      .map(({ name, findings }) => `${name} ${findings[0].code}`);
    expect([code, run.simulated, failed]).toEqual([
      1,
      true,
      ['gpu0003 rail.bandwidth', 'gpu0006 gpu.count', 'gpu0009 nccl.hang', 'gpu0012 nccl.wrong-data'],
    ]);
    expect(run.fabric).toMatchObject([{ code: 'fabric.uplink', leaf: 'leaf3', rail: 1 }]);
  });

  test('[long] a fault in the fabric alone exits 3, and a bad scenario 2', async () => {
    const { run, write } = sandboxed();
    const demo = (scenario) => run(['demo', '--json', '--scenario', write('s.yaml', scenario)]);
    expect(
      (await demo({ nodes: 6, nodesPerLeaf: 2, faults: [{ kind: 'slow-uplink', leaf: 0, rail: 0, factor: 0.5 }] }))
        .code,
    ).toBe(3);
    expectOneMessage(
      await demo('nodes: 2\nfaults:\n  - kind: hang\n    node: 3'),
      2,
      /s.yaml:4: faults.0.node: nodes count from 1 to 2/,
    );
  });

  test('serves the line that it prints, until Ctrl-C', async () => {
    const { start, write } = sandboxed();
    const demo = start(['demo', '--scenario', write('s.yaml', 'nodes: 2')]);
    const [, authorization, url] = await demo.printed(/curl -H 'Authorization: (.*)' (\S+)\n/);
    expect(await (await fetch(url, { headers: { authorization } })).json()).toMatchObject({
      name: 'gpu0001',
      status: 'pass',
    });
    expect((await demo.stop('SIGINT')).code).toBe(0);
  });
});
