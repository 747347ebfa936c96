import { expect, test } from 'vitest';
import { ncclSelects } from '../../../shared/nccl-selection.ts';
import { limitsFile, statFile } from '../../../sim/procfs.ts';
import { exits, labelsOf, probed } from '../../support/probed.ts';

const CPU = '/sys/devices/system/cpu/cpu0';
const POWERSAVE = { [`${CPU}/cpufreq/scaling_governor`]: 'powersave' };
const C6 = { [`${CPU}/cpuidle/state3/latency`]: '290', [`${CPU}/cpuidle/state3/disable`]: '0' };
const host = (limits, changes = {}) => ({ profile: { host: limits }, ...changes });
const conf = (text, tools = {}) => ({ files: { '/etc/nccl.conf': text }, tools });
const slurmd = (memlock, config) => ({
  files: {
    '/proc/60/stat': statFile(60, 'slurmd'),
    '/proc/60/limits': limitsFile(memlock),
    '/etc/slurm/slurm.conf': config,
  },
});
const ready = (what, tools, config = {}) => ({ profile: { readiness: { [what]: true } }, tools, config });
const site = (exitCode, more = {}) => ({
  config: { siteChecks: [{ name: 'nhc', command: ['nhc'], ...more }] },
  tools: { nhc: exits(exitCode, 'said') },
});
const gpuList = (count) => Array.from({ length: count }, (_, i) => `GPU ${i}: NVIDIA H800 (UUID: GPU-${i})\n`).join('');
const IMAGE = { container: { image: 'ubuntu:24.04' } };

const link = (ifname, more = {}) => ({
  ifindex: 1,
  ifname,
  flags: ['UP', 'LOWER_UP'],
  mtu: 9000,
  operstate: 'UP',
  link_type: 'ether',
  addr_info: [],
  ...more,
});
const addressed = { addr_info: [{ family: 'inet', local: '192.0.2.1', prefixlen: 24, scope: 'global' }] };
const member = (name, mii_status) =>
  link(name, { master: 'bond0', linkinfo: { info_slave_kind: 'bond', info_slave_data: { mii_status } } });
const storage = (limits, secondMember = 'UP') => ({
  profile: {
    networks: {
      storage: { interface: 'bond0.20', mtuBytes: 9000, bondMembers: 2, vlan: 20, route: '192.0.2.0/24', ...limits },
    },
  },
  tools: {
    'ip -j route': '[{"dst":"192.0.2.0/24","dev":"bond0.20","flags":[]}]',
    'ip -j -d addr': JSON.stringify([
      member('e1', 'UP'),
      member('e2', secondMember),
      link('bond0', { linkinfo: { info_kind: 'bond', info_data: { mode: '802.3ad' } } }),
      link('bond0.20', { ...addressed, link: 'bond0', linkinfo: { info_kind: 'vlan', info_data: { id: 20 } } }),
    ]),
  },
});

test.each([
  ['a power-saving governor', { files: POWERSAVE }, 'warn host.governor'],
  ['the same, against the profile', host({ governor: 'performance' }, { files: POWERSAVE }), 'fail host.governor'],
  ['a capped frequency', { files: { [`${CPU}/cpufreq/scaling_max_freq`]: '1200000' } }, 'warn host.cpu-frequency'],
  ['deep idle states', host({ maxWakeLatencyUs: 10 }, { files: C6 }), 'fail host.c-states'],
  [
    'those turned off',
    host({ maxWakeLatencyUs: 10 }, { files: { ...C6, [`${CPU}/cpuidle/state3/disable`]: '1' } }),
    '',
  ],
  [
    'those held off by tuned',
    host({ maxWakeLatencyUs: 10 }, { files: { ...C6, '/dev/cpu_dma_latency': Buffer.from([1, 0, 0, 0]) } }),
    '',
  ],
  [
    'a default route, written as a prefix',
    { profile: { networks: { management: { interface: 'eth0', route: '0.0.0.0/0' } } } },
    '',
  ],
  ['hybrid cores', { files: { '/sys/devices/cpu_atom/cpus': '16-23' } }, 'warn host.hybrid-cores'],
  ['too few CPUs, and too little memory', host({ minCpus: 8, minMemoryGiB: 2100 }), 'fail host.cpus, fail host.memory'],
  ['another BIOS', { profile: { versions: { bios: '2.*' } } }, 'fail version.mismatch'],
  ['a free-running clock', { tools: { timedatectl: 'NTPSynchronized=no' } }, 'warn host.clock'],
  [
    'the same by chrony',
    host({ clockSynced: true }, { tools: { timedatectl: null, chronyc: 'Leap status     : Not synchronised' } }),
    'fail host.clock',
  ],
  ['no way to ask the clock', host({ clockSynced: true }, { tools: { timedatectl: null } }), 'error probe.failed'],
  ['a low limit for gpugate', { files: { '/proc/self/limits': limitsFile(65_536) } }, 'error host.memlock'],
  [
    'the same as root',
    { files: { '/proc/self/limits': limitsFile(65_536), '/proc/self/status': 'CapEff:\t000001ffffffffff' } },
    '',
  ],
  ['a low limit for slurmd', slurmd(8_388_608, 'PropagateResourceLimits=NONE'), 'fail slurm.memlock'],
  ["Slurm passing on the submitter's limit", slurmd('unlimited', 'ClusterName=x'), 'warn slurm.memlock'],
  ['Slurm set up well', slurmd('unlimited', 'PropagateResourceLimitsExcept=MEMLOCK'), ''],
  ['a missing mount', host({ mounts: [{ path: '/' }, { path: '/data' }] }), 'fail host.mount'],
  [
    'a root gone read-only',
    host({ mounts: [{ path: '/' }] }, { files: { '/proc/mounts': '/dev/md0 / ext4 ro,relatime 0 0' } }),
    'fail host.mount',
  ],
  ['a full disk', host({ mounts: [{ path: '/', type: 'ext4', minFreeGiB: 2000 }] }), 'fail host.disk-space'],
  [
    'a stopped collector',
    host(
      { services: ['vector', 'systemd', 'dcgm.service'] },
      { tools: { systemctl: 'dcgm.service loaded active running DCGM' } },
    ),
    'fail host.service',
  ],

  ['a VLAN on a bond', storage({}), ''],
  ['a bond member down', storage({}, 'DOWN'), 'fail network.bond'],
  ['another MTU', storage({ mtuBytes: 1500 }), 'fail network.mtu'],
  ['another VLAN', storage({ vlan: 30 }), 'fail network.vlan'],
  ['no default route', storage({ route: 'default' }), 'fail network.route'],
  ['no such interface', storage({ interface: 'ib*' }), 'fail network.down'],

  [
    'good NCCL settings',
    conf('# ours\nNCCL_SOCKET_IFNAME=^docker,lo\nNCCL_IB_HCA=^=mlx5_1,mlx5_7\nNCCL_IB_TIMEOUT=22'),
    '',
  ],
  ['an interface that the node lacks', conf('NCCL_SOCKET_IFNAME=bond'), 'fail nccl.ifname'],
  ['the same in the profile', { profile: { nccl: { env: { NCCL_SOCKET_IFNAME: '=eth' } } } }, 'error nccl.ifname'],
  [
    'a container bridge',
    conf('NCCL_SOCKET_IFNAME=^lo', {
      'ip -j -d addr': JSON.stringify([link('docker0', addressed), link('eth0', addressed)]),
    }),
    'warn nccl.ifname',
  ],
  ['mlx5_1 excluding mlx5_10 and mlx5_11 too', conf('NCCL_IB_HCA=^mlx5_1,mlx5_7'), 'fail nccl.hca'],
  ['storage ports taken in', conf('NCCL_IB_HCA=mlx5'), 'warn nccl.hca'],
  ['RDMA turned off', conf('NCCL_IB_DISABLE=1'), 'fail nccl.rdma-disabled'],
  [
    'names that NCCL does not read',
    conf('NCCL_TIMEOUT=20\nexport NCCL_ALGO=Ring'),
    'warn nccl.unknown-setting, warn nccl.unknown-setting',
  ],

  ['a container with every GPU', ready('container', { 'docker run --rm': gpuList(8) }, IMAGE), ''],
  [
    'one with seven',
    ready('container', { ctr: gpuList(7) }, { container: { ...IMAGE.container, runtime: 'containerd' } }),
    'fail ready.container',
  ],
  [
    'no toolkit',
    ready('container', { docker: exits(125, 'could not select device driver "" with capabilities: [[gpu]]') }, IMAGE),
    'fail ready.container',
  ],
  [
    'no such image',
    ready('container', { docker: exits(125, 'No such image: ubuntu:24.04') }, IMAGE),
    'error probe.failed',
  ],
  ['no image named', ready('container', {}), 'error probe.failed'],
  ['a container that nobody asked for', { tools: { docker: () => expect.unreachable() }, config: IMAGE }, ''],
  [
    "Slurm's GRES",
    ready('slurm', { 'scontrol show node gpu0001': '  Gres=gpu:h800:4(S:0,2),gpu:h800:4(S:1),shard:64\n' }),
    '',
  ],
  ['no GRES', ready('slurm', { scontrol: '  Gres=(null)\n' }), 'fail ready.slurm'],
  [
    'Kubernetes short of one',
    ready('kubernetes', { kubectl: '{"status":{"allocatable":{"nvidia.com/gpu":"7"}}}' }),
    'fail ready.kubernetes',
  ],

  ['a site check that passes', site(0), ''],
  ['one that warns', site(1), 'warn site.check'],
  ['NHC failing', site(1, { warningFails: true }), 'fail site.check'],
  ['one that fails', site(2), 'fail site.check'],
  ['one that does not know', site(3), 'error site.check'],
  ['one that is not there', { ...site(0), tools: {} }, 'error site.check'],
])('%s', async (_, changes, labels) => {
  expect(labelsOf(await probed(changes))).toBe(labels);
});

test.each([
  ['mlx5_1', 'mlx5_1:1 mlx5_1:2 mlx5_11:1'],
  ['=mlx5_1', 'mlx5_1:1 mlx5_1:2'],
  ['=mlx5_1:2,mlx5_2', 'mlx5_1:2 mlx5_2:1'],
  ['^mlx5_1', 'mlx5_2:1'],
  ['^=mlx5_1', 'mlx5_11:1 mlx5_2:1'],
])("NCCL's list %s selects %s", (list, selected) => {
  expect(['mlx5_1:1', 'mlx5_1:2', 'mlx5_11:1', 'mlx5_2:1'].filter((name) => ncclSelects(list, name)).join(' ')).toBe(
    selected,
  );
});
