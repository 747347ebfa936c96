// A failure that only a profile's wrong statement caused, and a limit with nothing to judge.

import { expect, test } from 'vitest';
import { simulate } from '../support/in-process.ts';
import { exits, labelsOf, probed, showing, smi } from '../support/probed.ts';

const h800 = (limits) => ({ extends: 'h800-sxm', ...limits });
const L40S = { nodes: 1, machine: 'l40s' };
const ONE_SHORT = { nodes: 1, faults: [{ kind: 'missing-gpu', node: 1, rail: 0 }] };
const NO_BRIDGE = {
  wrapHost: (host) => ({
    ...host,
    run: async (command) =>
      command.args[0] === 'nvlink'
        ? exits(
            0,
            [0, 1]
              .map(
                (gpu) =>
                  `GPU ${gpu}: NVIDIA L40S (UUID: GPU-${gpu})\nNVML: Unable to retrieve NVLink information as all links are inActive\n`,
              )
              .join(''),
          )
        : host.run(command),
  }),
};
const NO_GPUS = { editMachine: (machine) => ({ ...machine, gpus: [] }) };
const NO_PORTS = { editMachine: (machine) => ({ ...machine, ports: [] }) };

/** The first node's failures after each run. A step is a profile, or a scenario and a profile. */
async function failuresUnder(scenario, steps, options = {}) {
  const all = [];
  let records = new Map();
  for (const step of steps) {
    const [machines, profile] = Array.isArray(step) ? step : [scenario, step];
    const run = await simulate(machines, { scope: 'probes', profile, records, ...options });
    records = run.records;
    all.push(
      [...new Set(run.node(1).findings.flatMap(({ severity, code }) => (severity === 'fail' ? code : [])))].join(' '),
    );
  }
  return all;
}

test.each([
  ['a least count', { nodes: 1 }, { gpus: { minCount: 16 } }, { gpus: { minCount: 8 } }, 'gpu.count'],
  ['a count', { nodes: 1 }, { gpus: { count: 9 } }, { gpus: { count: 8 } }, 'gpu.count'],
  ['a count, on nodes that are alike', { nodes: 2 }, { gpus: { count: 9 } }, { extends: 'pcie-gpu' }, 'gpu.count'],
  ['another model', L40S, { gpus: { count: 16, model: 'H100' } }, { extends: 'l40s' }, 'gpu.count gpu.model'],
  ['GPUs', { nodes: 1 }, { gpus: { count: 8 } }, { gpus: { count: 0 } }, 'gpu.count', NO_GPUS],
  ['ports', { nodes: 1 }, { rdma: { ports: 8 } }, { rdma: { ports: 0 } }, 'rdma.count', NO_PORTS],
  [
    'NVLinks',
    L40S,
    { extends: 'l40s', nvlink: { links: 4 } },
    { extends: 'l40s', nvlink: { allToAll: false } },
    'nvlink.down',
    NO_BRIDGE,
  ],
  [
    'NVLink between all',
    L40S,
    { extends: 'l40s', nvlink: { allToAll: true } },
    { extends: 'l40s', nvlink: { allToAll: false } },
    'gpu.topology',
  ],
  [
    'a mount',
    { nodes: 1 },
    h800({ host: { mounts: [{ path: '/typo' }] } }),
    h800({ host: { mounts: [] } }),
    'host.mount',
  ],
  ['a service', { nodes: 1 }, h800({ host: { services: ['typo'] } }), h800({ host: { services: [] } }), 'host.service'],
  [
    'the clock',
    { nodes: 1 },
    h800({ host: { clockSynced: true } }),
    h800({ host: { clockSynced: false } }),
    'host.clock',
    { wrapHost: showing({ tools: { timedatectl: 'NTPSynchronized=no' } }) },
  ],
])(
  'a wrong statement of %s is cleared by its correction, and not by silence',
  async (_, scenario, wrong, right, codes, options = {}) => {
    const silence = { tcp: { minGbps: 1 } };
    const failures = await failuresUnder(scenario, [wrong, right], options);
    expect(failures).toEqual([codes, '']);
    if (codes !== 'host.clock')
      expect(await failuresUnder(scenario, [wrong, silence], options)).toEqual([codes, codes]);
  },
);

test.each([{ gpus: { minCount: 1 } }, { extends: 'pcie-gpu' }, { gpus: { count: 0 } }])(
  'a GPU that is really missing stays failed under %j',
  async (lesser) => {
    expect(await failuresUnder(ONE_SHORT, [h800({}), lesser])).toEqual(['gpu.count', 'gpu.count']);
  },
);

test('a node that has had its parts stays failed, whatever least count or lack a profile then states', async () => {
  const whole = [{ nodes: 1 }, h800({})];
  expect(await failuresUnder(ONE_SHORT, [whole, h800({}), { gpus: { minCount: 7 } }])).toEqual([
    '',
    'gpu.count',
    'gpu.count',
  ]);

  const { records } = await simulate({ nodes: 1 }, { scope: 'probes' });
  for (const [options, stated] of [
    [NO_GPUS, { gpus: { count: 0 } }],
    [NO_PORTS, { rdma: { ports: 0 } }],
  ]) {
    const failed = await simulate({ nodes: 1 }, { scope: 'probes', profile: h800({}), records, ...options });
    const after = await simulate(
      { nodes: 1 },
      { scope: 'probes', profile: stated, records: failed.records, ...options },
    );
    expect([failed.node(1).status, after.node(1).status]).toEqual(['fail', 'fail']);
  }
});

const CPU = '/sys/devices/system/cpu';
const VIRTUAL = {
  files: Object.fromEntries(
    Array.from({ length: 256 }, (_, cpu) => [`${CPU}/cpu${cpu}/cpufreq/scaling_governor`, null]),
  ),
};

test.each([
  ['host.governor', { host: { governor: 'performance' } }, VIRTUAL, 'error'],
  [
    'host.governor',
    { host: { governor: 'performance' }, provisional: ['host.governor', 'rdma.maxBitErrorRate'] },
    VIRTUAL,
    'warn',
  ],
  ['host.maxWakeLatencyUs', { host: { maxWakeLatencyUs: 10 } }, VIRTUAL, 'error'],
  ['gpus.maxRepairs', { gpus: { maxRepairs: 5 } }, smi(/<remapped_row_unc>\d+/, '<remapped_row_unc>N/A'), 'warn'],
  [
    'rdma.linkLayer',
    { rdma: { linkLayer: 'InfiniBand', ports: 1, rails: [{ port: 'mlx5_0', gpu: 0 }] } },
    { files: { '/sys/class/infiniband/mlx5_0/ports/1/link_layer': null } },
    'error',
  ],
  ['rdma.maxBitErrorRate', { rdma: { maxBitErrorRate: 1e-12 } }, { tools: { mlxlink: null } }, 'warn'],
  ['roce', { roce: { priority: 3 } }, {}, 'warn'],
  ['nccl.rack.minBusbwGBps', { nccl: { rack: { minBusbwGBps: { all_reduce: 700 } } } }, {}, 'warn'],
])(
  '%s with nothing to judge is named, and the built-in profile asks for no such thing',
  async (path, profile, changes, severity) => {
    const node = await probed({ profile, ...changes });
    expect([labelsOf(node), node.findings[0].message]).toEqual([
      `${severity} profile.unjudged`,
      expect.stringContaining(`${path} cannot be judged`),
    ]);
    expect(labelsOf(await probed(changes))).not.toContain('profile.unjudged');
  },
);

test.each([
  [L40S, { extends: 'l40s', nvlink: { minGBps: 25 } }, 'error'],
  [{ nodes: 1, fabric: 'roce' }, h800({ rdma: { partitionKey: 0x8001 } }), 'warn'],
])('nor do links that %j lacks meet a limit', async (scenario, profile, severity) => {
  const { findings } = (
    await simulate(scenario, { scope: 'probes', profile, ...(scenario === L40S && NO_BRIDGE) })
  ).node(1);
  expect(findings).toContainEqual(expect.objectContaining({ code: 'profile.unjudged', severity }));
});

test('a firm limit on the governor keeps a virtual machine from passing, and a provisional one does not', async () => {
  const statusUnder = async (more) => {
    const profile = h800({ host: { governor: 'performance' }, ...more });
    return (await simulate({ nodes: 1 }, { scope: 'node', profile, wrapHost: showing(VIRTUAL) })).node(1).status;
  };
  expect([await statusUnder({}), await statusUnder({ provisional: ['host.governor'] })]).toEqual([
    'inconclusive',
    'pass',
  ]);
});
