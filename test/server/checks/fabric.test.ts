import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { simulate } from '../../support/in-process.ts';
import { exits, labelsOf, probed, showing } from '../../support/probed.ts';

const DEVICES = [0, 3, 4, 5, 6, 9, 10, 11].map((number) => `mlx5_${number}`);
const under = (folder, files) =>
  Object.fromEntries(Object.entries(files).map(([name, text]) => [`${folder}/${name}`, text]));
const port = (files, device = 'mlx5_0') => under(`/sys/class/infiniband/${device}/ports/1`, files);
const adapter = (files) => under('/sys/bus/pci/devices/0000:13:00.0', files);
const lowMtu = { ibv_devinfo: (text) => text.replace('active_mtu:\t\t4096 (5)', 'active_mtu:\t\t1024 (3)') };

/** A bridge whose second extended capability is ACS, with this control word. */
function acs(bridge, control, length = 4096) {
  const config = Buffer.alloc(4096);
  config.writeUInt32LE(0x1481_0001, 0x100);
  config.writeUInt32LE(0x0001_000d, 0x148);
  config.writeUInt16LE(control, 0x14e);
  return { [`/sys/bus/pci/devices/${bridge}/config`]: config.subarray(0, length) };
}

test.each([
  ['no link', { files: port({ state: '1: DOWN', phys_state: '2: Polling' }) }, 'fail rdma.port-down'],
  ['a low rate', { files: port({ rate: '100 Gb/sec (1X NDR)' }) }, 'fail rdma.rate'],
  ['one port left unconfigured', { files: port({ state: '2: INIT' }) }, 'fail rdma.subnet-manager'],
  [
    'no subnet manager',
    { files: Object.assign({}, ...DEVICES.map((device) => port({ state: '2: INIT' }, device))) },
    'error rdma.subnet-manager',
  ],
  ['an unreadable state', { files: port({ state: null }) }, 'error probe.failed'],
  ['limited membership', { files: port({ 'pkeys/0': '0x7fff' }) }, 'fail rdma.partition'],
  ['an MTU unlike the others', { tools: lowMtu }, 'fail rdma.mtu'],
  [
    'an MTU that cannot be read',
    { tools: { ibv_devinfo: null }, profile: { rdma: { mtuBytes: 4096 } } },
    'error probe.failed',
  ],
  [
    'a narrow uplink above the switch',
    { files: under('/sys/bus/pci/devices/0000:12:00.0', { current_link_width: '8', max_link_width: '16' }) },
    'warn rdma.pcie',
  ],
  [
    'every port at another rate, with no profile',
    { files: Object.assign({}, ...DEVICES.map((device) => port({ rate: '200 Gb/sec' }, device))) },
    '',
  ],
  ['a x4 slot', { files: adapter({ current_link_width: '4' }) }, 'fail rdma.pcie'],
  ["a port far from its GPU's NUMA node", { files: adapter({ numa_node: '1' }) }, 'warn rdma.numa'],
  ['symbol errors', { files: port({ 'counters/symbol_error': '65535' }) }, 'warn rdma.errors'],
  [
    'more than the profile allows',
    { files: port({ 'counters/link_downed': '3' }), profile: { rdma: { maxErrorCounts: { link_downed: 2 } } } },
    'fail rdma.errors',
  ],
  ['ACS between a GPU and its port', { files: acs('0000:12:00.0', 0x1d) }, 'fail pci.acs'],
  ['a translating IOMMU', { files: adapter({ 'iommu_group/type': 'DMA-FQ' }) }, 'warn pci.iommu'],
  ['neither peermem nor DMA-BUF', { files: { '/proc/modules': 'nvidia 1 0 - Live' } }, 'warn gpudirect.prerequisites'],
  [
    'no SHARP',
    { tools: { sharp_hello: exits(1, 'No Aggregation Manager') }, profile: { rdma: { sharp: true } } },
    'error rdma.sharp',
  ],
])('%s', async (_, changes, labels) => {
  expect(labelsOf(await probed(changes))).toBe(labels);
});

test.each([
  ['an unused port that is down', { files: port({ state: '1: DOWN' }, 'mlx5_1') }],
  ['a few errors from bring-up', { files: port({ 'counters/link_downed': '1', 'counters/port_rcv_errors': '14' }) }],
  ["a virtual function's width of 0", { files: adapter({ current_link_width: '0', current_link_speed: 'Unknown' }) }],
  ['ACS that only validates', { files: acs('0000:12:00.0', 0x01) }],
  [
    'ACS on a root port, and above an NVSwitch',
    { files: { ...acs('0000:10:01.0', 0x1d), ...acs('0000:e0:01.0', 0x1d) } },
  ],
  ['ACS in a virtual machine', { files: { ...acs('0000:12:00.0', 0x1d), '/proc/cpuinfo': 'flags\t: fpu hypervisor' } }],
  ['a short read of a bridge', { files: acs('0000:12:00.0', 0x1d, 64) }],
  [
    'DMA-BUF without peermem',
    { files: { '/proc/modules': 'nvidia 1', '/proc/driver/nvidia/version': 'NVIDIA UNIX Open Kernel Module' } },
  ],
  ['SHARP', { tools: { sharp_hello: 'Test Passed.' }, profile: { rdma: { sharp: true } } }],
])('%s is no alarm', async (_, changes) => {
  expect(await probed(changes)).toMatchObject({ findings: [], unmeasured: [] });
});

test('the partition and the link layer are held to the profile', async () => {
  const files = Object.assign({}, ...DEVICES.slice(1).map((device) => port({ 'pkeys/1': '0x8012' }, device)));
  expect((await probed({ files, profile: { rdma: { partitionKey: 0x12 } } })).findings).toMatchObject([
    { code: 'rdma.partition', rail: 0, expected: '0x8012' },
  ]);
  expect((await probed({ profile: { rdma: { linkLayer: 'Ethernet' } } })).findings[0].code).toBe('rdma.link-layer');
});

test("a worn cable is named by mlxlink's error rate", async () => {
  const tools = {
    'mlxlink -d 0000:13:00.0': readFileSync('test/fixtures/formats/mlxlink/made-worn.json', 'utf8'),
    mlxlink: '',
  };
  const { findings } = await probed({
    tools,
    profile: { rdma: { ports: 2, names: ['mlx5_0', 'mlx5_3'], maxBitErrorRate: 1e-15 } },
  });
  expect(findings).toMatchObject([
    { severity: 'fail', code: 'rdma.cable', part: 'mlx5_0:1' },
    { severity: 'error', message: expect.stringContaining('bit error rate of mlx5_3:1') },
  ]);
});

test('a node with another MTU than the fleet is kept out of its pairs', async () => {
  const run = await simulate({ nodes: 3 }, { wrapHost: showing({ on: 'gpu0002', tools: lowMtu }) });
  expect(run.notPassed).toEqual({ gpu0002: 'fail rdma.mtu' });
  expect(run.node(2).unmeasured).toContainEqual({
    check: 'rail',
    part: 'rail 0',
    reason: 'not tested because of rdma.mtu',
  });
});

describe('RoCE', () => {
  const gid = (index, value, type) => ({
    [`gids/${index}`]: value,
    [`gid_attrs/types/${index}`]: type,
    [`gid_attrs/ndevs/${index}`]: 'rdma0',
  });
  const LINK_LOCAL = 'fe80:0000:0000:0000:0000:0000:0000:0001';
  const IPV4 = '0000:0000:0000:0000:0000:ffff:c000:0201';
  const qos = (enabled) =>
    `Priority trust state: dscp\nPFC configuration:\n\tpriority    0   1   2   3   4   5   6   7\n\tenabled     0   0   0   ${enabled}   0   0   0   0\n`;
  const roce = ({ files = {}, tools = {}, env = {} }) =>
    probed({
      profile: {
        rdma: { ports: 1, names: ['mlx5_0'] },
        roce: { priority: 3, trust: 'dscp', ecn: true, maxRetransmitShare: 1e-5 },
        nccl: { env },
      },
      tools: {
        mlnx_qos: qos(1),
        ethtool: 'NIC statistics:\n     rx_prio3_pause: 90000\n     rx_prio3_discards: 0\n',
        ...tools,
      },
      files: {
        ...port({
          link_layer: 'Ethernet',
          ...gid(0, LINK_LOCAL, 'IB/RoCE v1'),
          ...gid(1, LINK_LOCAL, 'RoCE v2'),
          ...gid(5, IPV4, 'RoCE v2'),
        }),
        ...port({
          'counters/port_xmit_packets': '100000000',
          'hw_counters/packet_seq_err': '20',
          'hw_counters/local_ack_timeout_err': '0',
        }),
        ...under('/sys/class/net/rdma0/ecn', { 'roce_np/enable/3': '1', 'roce_rp/enable/3': '1' }),
        ...files,
      },
    });

  test.each([
    ['a healthy port, with pauses and its GID not at 3', { env: { NCCL_IB_GID_INDEX: 5 } }, ''],
    ['an index forced to 3', { files: { '/etc/nccl.conf': 'NCCL_IB_GID_INDEX=3' } }, 'fail nccl.gid-index'],
    ['no address', { files: port({ 'gids/5': null }) }, 'warn rdma.gid'],
    ['no RoCE v2', { files: port({ 'gids/5': null, 'gids/1': null }) }, 'fail rdma.gid'],
    ['PFC off', { tools: { mlnx_qos: qos(0) } }, 'fail roce.pfc'],
    ['no mlnx_qos', { tools: { mlnx_qos: null } }, 'error probe.failed'],
    ['ECN off', { files: { '/sys/class/net/rdma0/ecn/roce_rp/enable/3': '0' } }, 'fail roce.ecn'],
    ['discards', { tools: { ethtool: 'NIC statistics:\n     rx_prio3_discards: 7\n' } }, 'warn roce.discards'],
    [
      'a pause storm',
      { tools: { ethtool: 'NIC statistics:\n     tx_pause_storm_error_events: 1\n' } },
      'warn roce.pauses',
    ],
    ['retransmits', { files: port({ 'hw_counters/packet_seq_err': '2000' }) }, 'fail roce.retransmits'],
  ])('%s', async (_, changes, labels) => {
    expect(labelsOf(await roce(changes))).toBe(labels);
  });
});

test('a node with no fabric at all fails only under a profile that was named', async () => {
  const labels = async (profile) =>
    labelsOf(
      (
        await simulate(
          { nodes: 1 },
          { scope: 'probes', profile, editMachine: (machine) => ({ ...machine, ports: [] }) },
        )
      ).node(1),
    );
  expect([await labels(null), await labels({ extends: 'h800-sxm' })]).toEqual([
    'error rdma.ambiguous',
    'fail rdma.count',
  ]);
});
