// Machines written file by file after the kernel's documentation (sysfs-class-infiniband, sysfs-bus-pci, bonding.rst),
// and not by the simulator, read by the real command through --host-root.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { expect, test } from 'vitest';
import { agentConfigSchema } from '../../agent/config.ts';
import { createRealHost } from '../../agent/host/real-host.ts';
import { runProbes } from '../../agent/probes/index.ts';
import { CATALOGUE } from '../../server/engine/catalogue.ts';
import { judgeRun } from '../../server/engine/judge/judge-run.ts';
import { probeAttempt } from '../../server/engine/model/run.ts';
import { freezeSpec } from '../../server/runs/spec.ts';
import { openFacts } from '../../shared/facts/envelope.ts';
import { writeTool } from '../support/host-root.ts';
import { createSandbox } from '../support/processes.ts';
import { scratchDir } from '../support/scratch.ts';

const BUSES = ['18', '3a', '9a', 'ba'];

const member = (name, { state = 'up', speed = '200000 Mbps', aggregator = 3 } = {}) => `
Slave Interface: ${name}
MII Status: ${state}
Speed: ${speed}
Duplex: full
Link Failure Count: 0
Permanent HW addr: 02:00:00:00:00:01
Slave queue ID: 0
Aggregator ID: ${aggregator}
Actor Churn State: none
details actor lacp pdu:
    system priority: 65535
    port key: 31
    port state: 61
`;

const bonding = (index, second = {}, { asRoot = true } = {}) => `Ethernet Channel Bonding Driver: v6.8.0

Bonding Mode: IEEE 802.3ad Dynamic link aggregation
Transmit Hash Policy: layer3+4 (1)
MII Status: up
MII Polling Interval (ms): 100

802.3ad info
LACP active: on
LACP rate: fast
${asRoot ? 'Active Aggregator Info:\n\tAggregator ID: 3\n\tNumber of ports: 2\n' : ''}${member(`eth${2 * index}`)}${member(`eth${2 * index + 1}`, second)}`;

const gpuXml = (bus) => `<gpu id="00000000:${bus}:00.0"><product_name>NVIDIA L40S</product_name><uuid>GPU-${bus}</uuid>
<persistence_mode>Enabled</persistence_mode><pci><pci_device_id>26B910DE</pci_device_id></pci></gpu>`;

/** Four PCIe switches, each with a GPU and the adapters that `adaptersOn` gives for it. */
function writeMachine(adaptersOn, gpus = BUSES) {
  const root = scratchDir();
  const write = (folder, files) => {
    for (const [name, text] of Object.entries(files)) {
      mkdirSync(dirname(join(root, folder, name)), { recursive: true });
      writeFileSync(join(root, folder, name), `${text}\n`);
    }
  };
  const link = (from, to) => {
    mkdirSync(dirname(join(root, from)), { recursive: true });
    symlinkSync(relative(dirname(from), to), join(root, from));
  };

  for (const [index, bus] of BUSES.entries()) {
    const busAt = (offset) => (Number.parseInt(bus, 16) + offset).toString(16);
    function device(slot, address, files) {
      const folder = `/sys/devices/pci0000:${busAt(-3)}/0000:${busAt(-3)}:01.0/0000:${busAt(-2)}:00.0/0000:${busAt(-1)}:0${slot}.0/${address}`;
      write(folder, { ...files, numa_node: index >> 1 });
      link(`/sys/bus/pci/devices/${address}`, folder);
      return folder;
    }
    if (gpus.includes(bus)) device(0, `0000:${bus}:00.0`, { class: '0x030200', vendor: '0x10de', device: '0x26b9' });
    for (const { name, slot = 1, fn = 0, board = 'MT_0000000834', bond, port = {} } of adaptersOn(index)) {
      const pci = device(slot, `0000:${busAt(slot)}:00.${fn}`, {
        class: '0x020000',
        vendor: '0x15b3',
        device: fn ? '0x101e' : '0x1021',
      });
      if (fn) link(`${pci}/physfn`, pci.replace(/\d$/, '0'));
      const folder = `${pci}/infiniband/${name}`;
      write(folder, { node_guid: `a088:c203:00${bus}:0${slot}0${fn}`, board_id: board, fw_ver: '28.39.1002' });
      const netdev = bond ? `bond${index}` : `ens${index}${slot}${fn}`;
      write(`${folder}/ports/1`, {
        link_layer: 'Ethernet',
        state: '4: ACTIVE',
        phys_state: '5: LinkUp',
        rate: '200 Gb/sec (2X NDR)',
        'gids/3': `0000:0000:0000:0000:0000:ffff:0a0${index}:0${slot}0${fn}`,
        'gid_attrs/types/3': 'RoCE v2',
        'gid_attrs/ndevs/3': netdev,
        ...port,
      });
      link(`${folder}/device`, pci);
      link(`/sys/class/infiniband/${name}`, folder);
      if (bond) write('/proc/net/bonding', { [netdev]: bond });
    }
  }
  write('/', {
    'dev/kmsg': '5,0,0,-;Linux version 6.8.0',
    'proc/self/limits': 'Max locked memory         unlimited            unlimited            bytes',
  });
  write('/', {
    'gpus.xml': `<nvidia_smi_log><driver_version>570.10</driver_version>${gpus.map(gpuXml).join('')}</nvidia_smi_log>`,
  });
  writeTool(join(root, 'bin'), 'nvidia-smi', `[ "$1" = -q ] && exec /bin/cat ${root}/gpus.xml`);
  return root;
}

const DOWN = { state: '1: DOWN', phys_state: '3: Disabled', rate: '40 Gb/sec (4X QDR)' };
const UNADDRESSED = { 'gids/3': '0000:0000:0000:0000:0000:0000:0000:0000' };

const bonded =
  (odd = {}) =>
  (index) => [{ name: `mlx5_bond_${index}`, bond: bonding(index), ...(index === 2 && odd) }];
const withVfs =
  (odd = {}) =>
  (index) => [
    { name: `mlx5_${index}`, ...(index === 2 && odd) },
    ...[1, 2, 3].map((fn) => ({ name: `mlx5_${index}${fn}0`, fn })),
  ];
/** Beside each fabric adapter is a slower one for storage. The third was replaced by another board. */
const replaced =
  (odd = {}) =>
  (index) => [
    ...(index === 2 && odd === null
      ? []
      : [{ name: `mlx5_${index}`, ...(index === 2 && { board: 'DEL0000000052', ...odd }) }]),
    { name: `mlx5_${index + 4}`, slot: 2, board: 'MT_0000000359', port: { rate: '100 Gb/sec (4X EDR)' } },
  ];

const HEALTHY = [
  ['bonds', bonded(), '4 GPUs and 4 fabric ports of 400 Gb/s'],
  ['virtual functions', withVfs(), '4 GPUs and 4 fabric ports of 200 Gb/s'],
  [
    'a slower network on the same kind of adapter',
    (index) => [
      { name: `mlx5_${index}` },
      { name: `mlx5_${index + 4}`, slot: 2, port: { rate: '100 Gb/sec (4X EDR)' } },
    ],
    '4 GPUs and 4 fabric ports of 200 Gb/s',
  ],
  [
    'a spare port beside each',
    (index) => [{ name: `mlx5_${index}` }, { name: `mlx5_${index + 4}`, slot: 2, port: { ...DOWN, ...UNADDRESSED } }],
    '4 GPUs and 4 fabric ports of 200 Gb/s',
  ],
  ['a replaced adapter', replaced(), '4 GPUs and 4 fabric ports of 200 Gb/s'],
];

const FAULTY = [
  [
    'a dead member',
    bonded,
    { bond: bonding(2, { state: 'down', speed: 'Unknown', aggregator: 4 }) },
    'rdma.bond-member eth5',
  ],
  ['a slow member', bonded, { bond: bonding(2, { speed: '100000 Mbps' }) }, 'rdma.bond-member eth5'],
  ['a member outside the aggregator', bonded, { bond: bonding(2, { aggregator: 4 }) }, 'rdma.bond-member eth5'],
  [
    'that, to an agent that is not root',
    bonded,
    { bond: bonding(2, { aggregator: 4 }, { asRoot: false }) },
    'rdma.bond-member eth5',
  ],
  [
    'a bond that backs up and does not spread',
    bonded,
    { bond: bonding(2).replace(/IEEE 802.*/, 'fault-tolerance (active-backup)') },
    'rdma.rate mlx5_bond_2:1',
  ],
  ['a dead bond', bonded, { port: DOWN }, 'rdma.port-down mlx5_bond_2:1'],
  ['a dead port whose virtual functions are active', withVfs, { port: DOWN }, 'rdma.port-down mlx5_2:1'],
  ['a slow port among virtual functions', withVfs, { port: { rate: '100 Gb/sec (4X EDR)' } }, 'rdma.rate mlx5_2:1'],
  ['a dead replacement', replaced, { port: DOWN }, 'rdma.port-down mlx5_2:1'],
  ['a replacement that never had a link', replaced, { port: { ...DOWN, ...UNADDRESSED } }, 'rdma.port-down mlx5_2:1'],
  ['no replacement', replaced, null, 'rdma.count undefined'],
];

/** The probes of these machines, through the real host door, judged as one fleet with no profile. */
async function failuresAmong(...roots) {
  const nodes = roots.map((_, index) => `n${index}`);
  const attempts = await Promise.all(
    roots.map(async (root, index) => {
      const real = createRealHost({ root });
      const host = { ...real, run: (command) => real.run({ ...command, program: join(root, 'bin', command.program) }) };
      const node = {
        name: nodes[index],
        address: null,
        host,
        config: agentConfigSchema.parse({}),
        logAtEnrolment: null,
      };
      return probeAttempt(nodes[index], openFacts(await runProbes(node, ['gpus', 'pci', 'rdma'])), index);
    }),
  );
  const judged = judgeRun(CATALOGUE, freezeSpec({ nodes, plan: 'quick', scope: 'probes', profile: null }), attempts);
  return judged.nodes.flatMap(({ node, outcomes }) =>
    outcomes
      .flatMap(({ findings }) => findings)
      .flatMap(({ severity, code, part }) =>
        severity === 'fail' || code === 'rdma.ambiguous' ? `${node} ${code} ${part}` : [],
      ),
  );
}

test.each(FAULTY)('in a fleet, %s fails that node alone, and is named', async (_, build, odd, named) => {
  const healthy = writeMachine(build());
  expect(await failuresAmong(healthy, writeMachine(build(odd)), healthy)).toEqual([`n1 ${named}`]);
});

test.each(HEALTHY)('with %s, a lost GPU fails that node alone, and is named', async (_, adaptersOn) => {
  const healthy = writeMachine(adaptersOn);
  expect(await failuresAmong(healthy, writeMachine(adaptersOn, BUSES.slice(1)), healthy)).toEqual([
    'n1 gpu.count 0000:18:00.0',
  ]);
});

async function check(root) {
  const { run, close } = createSandbox();
  const { code, stdout } = await run(['check', '--probes-only', '--json', '--host-root', root], {
    PATH: join(root, 'bin'),
  }).finally(close);
  const { inferred, findings } = JSON.parse(stdout);
  return {
    code,
    inferred,
    faults: findings.filter(({ severity }) => severity !== 'warn').map(({ code, part }) => `${code} ${part}`),
  };
}

test.each(HEALTHY)('[long] alone, a machine with %s has no fault', async (_, adaptersOn, inferred) => {
  expect(await check(writeMachine(adaptersOn))).toEqual({ code: 0, inferred, faults: [] });
});

test.each(FAULTY)('[long] alone, a machine with %s does not pass', async (_, build, odd, named) => {
  const { code, faults } = await check(writeMachine(build(odd)));
  expect([
    [1, [named]],
    [3, ['rdma.ambiguous undefined']],
  ]).toContainEqual([code, faults]);
});

test('[long] a guest that has only virtual functions has them for its fabric', async () => {
  const root = writeMachine((index) => [{ name: `mlx5_${index}`, fn: 1 }]);
  expect(await check(root)).toMatchObject({ code: 0, inferred: '4 GPUs and 4 fabric ports of 200 Gb/s' });
});
