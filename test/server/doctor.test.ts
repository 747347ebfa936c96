import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { gpuNodesIn, hookConfigProblemsOf } from '../../cli/slurm-survey.ts';
import { clockProblemsOf } from '../../server/doctor/clocks.ts';
import { portPairsOf, portProblemsOf } from '../../server/doctor/ports.ts';
import { range } from '../../shared/collections.ts';
import { HOOKS_FOLDER } from '../../shared/slurm-hooks.ts';
import { fleetOf } from '../support/fleet.ts';
import { writeTool } from '../support/host-root.ts';
import { createSandbox } from '../support/processes.ts';

const codesOf = (ailments) => ailments.map(({ node, code }) => `${node} ${code}`).sort();
const namesOf = (count) => range(count).map((index) => `n${index}`);
const portsWhere = (count, isBlocked) =>
  codesOf(
    portProblemsOf(
      portPairsOf(namesOf(count)).map(([from, to]) => ({
        from,
        to,
        failure: isBlocked(from, to) ? 'no answer' : null,
      })),
    ),
  );

test('a blocked port is blamed on the node that blocks it, in a fleet of any size', () => {
  for (const count of [3, 4, 5, 9])
    for (const guilty of namesOf(count)) {
      expect(portsWhere(count, (_, to) => to === guilty)).toEqual([`${guilty} ports.inbound`]);
      expect(portsWhere(count, (from) => from === guilty)).toEqual([`${guilty} ports.outbound`]);
    }
  expect(portsWhere(1, () => true)).toEqual([]);
  expect(portsWhere(5, () => false)).toEqual([]);
  expect(portsWhere(5, (from, to) => from === 'n1' && to === 'n2')).toEqual(['null ports.between']);
  expect(portsWhere(6, (_, to) => to === 'n2' || to === 'n3')).toEqual(['n2 ports.inbound', 'n3 ports.inbound']);
  expect(portsWhere(3, () => true)).toEqual(namesOf(3).map((name) => `${name} ports.inbound`));
});

test('a skewed clock is blamed on the node, or on the server where the nodes agree; a slow answer proves nothing', () => {
  const skews = (aheadMs, doubtMs = 1) =>
    clockProblemsOf(aheadMs.map((each, index) => ({ node: `n${index}`, aheadMs: each, doubtMs })));
  expect(skews([0, -9000, 30])).toMatchObject([{ node: 'n1', severity: 'warn', detail: '9 s behind' }]);
  expect(skews([400_000, 400_100, 399_950])).toMatchObject([
    { node: null, code: 'clock.server', severity: 'fail', detail: '400 s behind' },
  ]);
  expect(skews([0, 5000], 4000)).toEqual([]);
});

test("Slurm's GPU nodes and hooks are read from its own output", () => {
  expect(gpuNodesIn('a gpu:8(S:0-1)\na gpu:8(S:0-1)\nb (null)\nc nic:4,gpu:h100:8\nd gpumem:80G\ne gpu\n')).toEqual([
    'a',
    'c',
    'e',
  ]);
  expect(
    hookConfigProblemsOf(
      'Prolog[1]  = /etc/gpugate/slurm/prolog.sh\nHealthCheckProgram = /etc/gpugate/slurm/health-check.sh',
    ),
  ).toEqual([]);
  expect(
    hookConfigProblemsOf('Prolog = (null)\nPrologSlurmctld = /gpugate\nHealthCheckProgram = /usr/sbin/nhc'),
  ).toHaveLength(2);
});

test('over real gRPC, doctor names each node that has a trouble, and no other', async () => {
  const without = (host, program) => ({
    ...host,
    run: (command) =>
      command.program === program
        ? { error: { cause: 'missing', message: `${program} was not found` } }
        : host.run(command),
  });
  const withHooksSaying =
    (stdout, exitCode = 0) =>
    (host) => ({
      ...host,
      run: (command) =>
        command.args.includes(HOOKS_FOLDER) ? { value: { exitCode, stdout, stderr: '' } } : host.run(command),
      files: { ...host.files, list: (path) => (path === HOOKS_FOLDER ? { value: [] } : host.files.list(path)) },
    });
  const troubles = {
    gpu0001: (host) => ({ ...host, clock: { ...host.clock, nowMs: () => Date.now() + 3_600_000 } }),
    gpu0002: (host) => without(host, 'nvidia-smi'),
    gpu0003: (host) => without(host, 'ip'),
    gpu0004: withHooksSaying('the server refuses the token', 77),
    gpu0005: withHooksSaying('curl was not found'),
    gpu0006: withHooksSaying(''),
  };
  const { call } = await fleetOf({ nodes: 6 }, { wrapHost: (host, name) => troubles[name](host) });

  const examined = async (nodes) => (await call('POST', '/v1/doctor', { nodes })).body;
  expect(codesOf((await examined('gpu[0001-0006]')).ailments)).toEqual([
    'gpu0001 clock.node',
    'gpu0002 driver.missing',
    'gpu0003 tool.missing',
    'gpu0004 slurm.token',
    'gpu0005 slurm.hooks-broken',
  ]);
  expect(await examined('gpu0006')).toEqual({ ailments: [] });
  expect((await examined('gpu0007')).status).toBe(422);
});

test('[long] the command names a dead agent, the GPU nodes that only Slurm knows, and the others that the prolog drains', async () => {
  const sandbox = createSandbox();
  onTestFinished(sandbox.close);
  const server = await sandbox.startServer();
  await (await server.startAgent('n1')).stop();
  const bin = join(sandbox.dir, 'bin');
  writeTool(bin, 'sinfo', 'echo "n1 gpu:8\nn2 gpu:8\nn3 gpu:8\nlogin (null)"');
  writeTool(bin, 'scontrol', 'echo "Prolog = /etc/gpugate/slurm/prolog.sh"');
  const { code, stdout } = await sandbox.run(['doctor'], { ...server.env, PATH: bin });
  expect([code, stdout.match(/^(FAIL|WARN).*/gm)]).toEqual([
    1,
    ['FAIL n1 agent.unreachable', 'FAIL n[2-3] slurm.unknown-node', 'WARN slurm.config'],
  ]);

  const exposed = async () =>
    (await sandbox.run(['doctor'], { ...server.env, PATH: bin })).stdout.match(/\S+(?= slurm.other-node)/g);
  writeTool(
    bin,
    'sinfo',
    'echo "n1 (null) drained Prolog error\nc1 (null) idle none\nc2 (null) drained* Prolog error"',
  );
  expect(await exposed()).toEqual(['c2']);
  writeTool(bin, 'scontrol', 'echo "Prolog = (null)"');
  expect(await exposed()).toEqual(['c[1-2]']);
  expect((await sandbox.run(['doctor', 'n9'], { ...server.env, PATH: bin })).code).toBe(2);
});
