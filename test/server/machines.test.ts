import { describe, expect, test } from 'vitest';
import { draftProfile } from '../../server/profiles/draft.ts';
import { machineOf } from '../../sim/machine.ts';
import { MACHINE_NAMES, MACHINES } from '../../sim/models.ts';
import { scenarioSchema } from '../../sim/scenario.ts';
import { simulate } from '../support/in-process.ts';

const HELD_TO = {
  h800: ['h800-sxm', '8 fabric ports of 400 Gb/s'],
  'h100-no-nvls': ['h100-sxm', '8 fabric ports of 400 Gb/s'],
  'h100-sriov': ['h100-sxm', '8 fabric ports of 400 Gb/s'],
  'h100-16-ports': ['h100-sxm', '16 fabric ports of 200 Gb/s'],
  'h100-4-gpus': ['h100-sxm-4', '4 fabric ports of 400 Gb/s'],
  'h800-4-ports': ['h800-sxm', '4 fabric ports of 400 Gb/s'],
  'h100-efa': ['h100-sxm', '32 fabric ports of 100 Gb/s'],
  'h20-bonded': ['h20-sxm', '4 fabric ports of 400 Gb/s'],
  l40s: ['l40s', '8 GPUs and 2 fabric ports of 200 Gb/s'],
  b200: ['b200-sxm', '8 fabric ports of 400 Gb/s'],
  b300: ['b300-sxm', '16 fabric ports of 400 Gb/s'],
  gb200: ['gb200', '4 fabric ports of 400 Gb/s'],
};

const faultsOf = ({ findings }) => findings.filter(({ severity }) => severity !== 'warn');

describe.each(MACHINE_NAMES)('with no profile, %s', (machine) => {
  const { gpus, rails } = MACHINES[machine];
  const fleet = (faults, nodes = 6) => simulate({ machine, nodes, noise: 0.005, faults });
  const healthy = machineOf(scenarioSchema.parse({ machine, nodes: 6 }), 3);
  const rail = rails - 1;
  const port = healthy.ports.find((each) => each.rail === rail);

  test('is accepted when healthy, with every link and every GPU measured', async () => {
    const run = await fleet([], 2);
    expect([run.notPassed, run.fabric, run.nodes.flatMap(({ findings }) => findings)]).toEqual([{}, [], []]);
    expect([run.node(1).profile, run.node(1).inferred]).toEqual(HELD_TO[machine]);

    const pairs = run.attempts.filter(({ task }) => task.rail !== undefined);
    const ends = pairs.flatMap(({ task, round }) => ({
      round,
      ...task.members.find(({ node }) => node === 'gpu0001'),
    }));
    expect(new Set(ends.flatMap(({ ports }) => ports))).toEqual(
      new Set(healthy.ports.flatMap((each) => (each.rail === null ? [] : `${each.device}:1`))),
    );
    expect(new Set(ends.map((end) => end.gpus[0].uuid)).size).toBe(gpus);
    for (const part of ['ports', 'gpus'])
      expect(new Set(ends.map((end) => JSON.stringify([end.round, end[part]]))).size, `${part} at once`).toBe(
        ends.length,
      );
  });

  test.each([
    [
      { kind: 'slow-nic', rail, factor: 0.5 },
      { code: 'rail.bandwidth', part: `${port.device}:1`, rail },
    ],
    [
      { kind: 'port-down', rail },
      { code: 'rdma.port-down', part: `${port.device}:1`, rail },
    ],
    [
      { kind: 'missing-port', rail },
      { code: 'rdma.count', rail },
    ],
    [
      { kind: 'missing-gpu', rail: 1 },
      { code: 'gpu.count', part: healthy.gpus[1].address },
    ],
    ...port.members.slice(1).flatMap(({ name: part }) => [
      [
        { kind: 'dead-bond-member', rail },
        { code: 'rdma.bond-member', part, rail },
      ],
      [
        { kind: 'idle-bond-member', rail },
        { code: 'rdma.bond-idle', part, rail },
      ],
    ]),
  ])('[long] fails exactly the node with %j, and names the part', async (fault, finding) => {
    const run = await fleet([{ ...fault, node: 3 }]);
    expect([run.notPassed, run.fabric]).toEqual([{ gpu0003: `fail ${finding.code}` }, []]);
    expect(faultsOf(run.node(3))).toMatchObject([finding]);
  });

  test('[long] is neither accepted nor failed with the whole fabric at 10%', async () => {
    const run = await fleet([{ kind: 'slow-fleet', factor: 0.1 }], 4);
    expect(run.nodes.map(({ status }) => status)).toEqual(Array(4).fill('inconclusive'));
    expect(faultsOf({ findings: run.fabric }).map(({ code }) => code)).toEqual(Array(rails).fill('fabric.rail'));
  });
});

describe('a profile that is learnt', () => {
  test.each(
    MACHINE_NAMES.flatMap((machine) => [
      [machine, 'with no profile', null],
      [machine, 'under pcie-gpu', { extends: 'pcie-gpu' }],
    ]),
  )('[long] from %s, last run %s, passes those nodes, and not a slow fabric', async (machine, _, former) => {
    const { spec, attempts } = await simulate({ machine, nodes: 2 }, { profile: former });
    const facts = new Map(spec.nodes.map((node, index) => [node, attempts[index].results[0].facts]));
    const profile = JSON.parse(JSON.stringify(draftProfile({ name: 'learnt', spec, facts, attempts })));
    expect(profile.rdma).toMatchObject({ ports: MACHINES[machine].rails, rateGbps: MACHINES[machine].railGbps });
    expect(profile.nccl.rails.minBusbwGBps ?? 0).toBeLessThan(profile.rdma.rateGbps / 8);
    expect((await simulate({ machine, nodes: 2 }, { profile })).notPassed).toEqual({});
    const slow = await simulate(
      { machine, nodes: 2, faults: [{ kind: 'slow-fleet', factor: 0.1 }] },
      { profile, plan: 'quick' },
    );
    expect(slow.notPassed.gpu0001).toBe('inconclusive test.unsettled');
  });
});

test('a GPU whose own way to a shared port is slow is named, and not the port', async () => {
  const run = await simulate(
    { machine: 'h800-4-ports', nodes: 5, faults: [{ kind: 'slow-gpu-path', node: 2, rail: 3, factor: 0.5 }] },
    { plan: 'quick' },
  );
  expect(run.nodes.flatMap(({ name, findings }) => findings.map((finding) => ({ name, ...finding })))).toMatchObject([
    { name: 'gpu0002', severity: 'fail', code: 'rail.bandwidth', rail: 1, part: expect.stringMatching(/^GPU 3 /) },
  ]);
});

test('[long] a hang is one finding, however many turns the rails take', async () => {
  const run = await simulate({ machine: 'h100-16-ports', nodes: 5, faults: [{ kind: 'hang', node: 2 }] });
  expect(run.notPassed).toEqual({ gpu0002: 'fail nccl.hang' });
});
