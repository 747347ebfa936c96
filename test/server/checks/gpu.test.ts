import { expect, test } from 'vitest';
import { statFile } from '../../../sim/procfs.ts';
import { simulate } from '../../support/in-process.ts';
import { exits, labelsOf, probed, showing, smi } from '../../support/probed.ts';

const stuck = (stuckMs) => ({
  tools: { 'nvidia-smi': { error: { cause: 'timeout', message: 'no answer', stuckMs } } },
});
const nvlinks = (edit) => ({ tools: { 'nvidia-smi nvlink -s': edit } });
const onGpu = (cgroup, more = {}) => ({
  ...smi(
    '<processes>',
    '<processes><process_info><pid>77</pid><type>C</type><process_name>python</process_name></process_info>',
  ),
  files: { '/proc/77/stat': statFile(77, 'python', { parentPid: 70 }), '/proc/77/cgroup': cgroup, ...more },
});

test('in a container, which hides Fabric Manager, the GPUs say whether it runs', async () => {
  const files = { '/proc/900/stat': null, '/proc/1/stat': statFile(1, 'sleep', { parentPid: 0 }) };
  expect(labelsOf(await probed({ files }))).toEqual(labelsOf(await probed({})));
  const outside = await probed({ files, ...smi('<status>Success', '<status>Timeout') });
  expect(String(labelsOf(outside))).toBe('fail gpu.fabric');
  const named = await probed({ files, profile: { host: { services: ['sshd'] } } });
  expect(String(labelsOf(named))).toBe('error probe.failed');
});

test.each([
  [
    'a dead driver',
    { tools: { 'nvidia-smi': exits(9, "NVIDIA-SMI has failed because it couldn't communicate") } },
    'fail gpu.driver',
  ],
  ['no nvidia-smi', { tools: { 'nvidia-smi': null } }, 'error probe.failed'],
  ['nonsense from nvidia-smi', { tools: { 'nvidia-smi': 'nonsense' } }, 'error probe.failed'],
  ['a slow nvidia-smi', stuck(40_000), 'error gpu.driver-stuck'],
  ['a stuck nvidia-smi', stuck(120_000), 'fail gpu.driver-stuck'],
  ['a lost GPU', smi('81559 MiB', 'GPU is lost'), 'fail gpu.lost'],
  ['another model', smi('NVIDIA H800', 'NVIDIA H20'), 'fail gpu.model'],
  ['uncorrectable errors', smi('<dram_uncorrectable>0', '<dram_uncorrectable>2'), 'fail gpu.ecc'],
  [
    'a pending remap, with its errors',
    smi(/uncorrectable>0(.*?)pending>No/s, 'uncorrectable>2$1pending>Yes'),
    'fail gpu.repair-pending',
  ],
  ['a failed remap', smi('failure>No', 'failure>Yes'), 'fail gpu.memory-worn'],
  ['a recovery action', smi('action>None', 'action>Reboot'), 'fail gpu.recovery'],
  ['a slowdown with no cause', smi('slowdown>Not Active', 'slowdown>Active'), 'warn gpu.throttled'],
  [
    'a thermal slowdown',
    smi(/hw_slowdown>Not Active<(.*?)hw_slowdown/, 'hw_thermal_slowdown>Active<$1hw_thermal_slowdown'),
    'fail gpu.throttled',
  ],
  ['ECC counts that cannot be read', smi(/<volatile>.*?<\/volatile>/s, ''), 'error probe.failed'],
  ['a corrupted infoROM', smi(/$/, 'WARNING: infoROM is corrupted at gpu 0000:15:00.0'), 'fail gpu.inforom'],
  [
    'a fabric still starting',
    { ...smi('<state>Completed', '<state>In Progress'), files: { '/proc/uptime': '60.0 1' } },
    'error gpu.fabric',
  ],
  ['one that never started', smi('<state>Completed', '<state>In Progress'), 'fail gpu.fabric'],
  [
    'an NVLink down behind NVSwitches, whatever the profile',
    { ...nvlinks((text) => text.replace('26.562 GB/s', '<inactive>')), profile: { extends: 'pcie-gpu' } },
    'fail nvlink.down',
  ],
  ['heat', { ...smi('34 C', '91 C'), profile: { gpus: { maxTemperatureC: 85 } } }, 'fail gpu.temperature'],
  [
    'an unknown temperature',
    { ...smi('34 C', 'N/A'), profile: { gpus: { maxTemperatureC: 85 } } },
    'error probe.failed',
  ],
  ['a lowered power limit', smi('700.00', '500.00'), 'warn gpu.power-limit'],
  ['no persistence', smi('persistence_mode>Enabled', 'persistence_mode>Disabled'), 'warn gpu.persistence'],
  ['MIG', smi('mig>Disabled', 'mig>Enabled'), 'fail gpu.mig'],
  ['ECC off', smi('ecc>Enabled', 'ecc>Disabled'), 'fail gpu.ecc-mode'],
  ['a narrow link', smi('current_link_width>16x', 'current_link_width>8x'), 'fail gpu.pcie-width'],
  ['one NVLink down', nvlinks((text) => text.replace('26.562 GB/s', '<inactive>')), 'fail nvlink.down'],
  [
    'every NVLink down',
    nvlinks((text) => text.replaceAll('26.562 GB/s', '<inactive>')),
    Array(8).fill('fail nvlink.down').join(', '),
  ],
  ['no word of NVLinks', { tools: { 'nvidia-smi nvlink': '' } }, 'error probe.failed'],
  ['a slow NVLink', nvlinks((text) => text.replace('26.562', '12.5')), 'warn nvlink.speed'],
  [
    'NVLink errors',
    { tools: { 'nvidia-smi nvlink -e': (text) => text.replace('CRC Errors: 0', 'CRC Errors: 9') } },
    'warn nvlink.errors',
  ],
  ['GPUs joined by PCIe', { tools: { 'nvidia-smi topo': (text) => text.replace('NV8', 'SYS') } }, 'fail gpu.topology'],
  [
    'Fabric Manager one patch off',
    { tools: { 'nv-fabricmanager': 'Fabric Manager version is : 570.172.07' } },
    'fail fabric-manager.version',
  ],
  ['Fabric Manager stopped', { files: { '/proc/900/stat': null } }, 'fail fabric-manager.stopped'],
  ['a GPU outside the fabric', smi('<status>Success', '<status>Timeout'), 'fail gpu.fabric'],
  ['a leftover process', onGpu('0::/user.slice/user-1000.slice'), 'warn gpu.leftover'],
  [
    'a driver that the profile does not allow',
    { profile: { versions: { driver: ['535.*', '>=575'] } } },
    'fail version.mismatch',
  ],
])('%s gives one cause', async (_, changes, labels) => {
  expect(labelsOf(await probed(changes))).toBe(labels);
});

test.each([
  ['a healthy node', {}],
  ['lifetime ECC counts', smi(/(<aggregate>.*?dram_uncorrectable>)0/s, '$13')],
  ['PCIe replays', smi('replay_counter>0', 'replay_counter>4000')],
  ["an idle GPU's low link speed", smi('current_link_gen>5', 'current_link_gen>1')],
  ['the power cap', smi(/hw_slowdown>Not Active<(.*?)hw_slowdown/, 'sw_power_cap>Active<$1sw_power_cap')],
  [
    'a link that is narrow by design',
    { ...smi('current_link_width>16x', 'current_link_width>8x'), profile: { gpus: { pcieWidth: 8 } } },
  ],
  ["a Slurm job's process", onGpu('0::/system.slice/slurmstepd.scope/job_12/step_0')],
  ["a Slurm job's process, without cgroups", onGpu('0::/', { '/proc/70/stat': statFile(70, 'slurmstepd') })],
  ["a pod's process", onGpu('0::/kubepods.slice/pod1')],
  [
    'any of several allowed versions',
    { profile: { versions: { driver: ['535.*', '570.172.08'], nccl: '>=2.21', os: 'Ubuntu 22.04*' } } },
  ],
])('%s is no alarm', async (_, changes) => {
  expect(await probed(changes)).toMatchObject({ findings: [], unmeasured: [] });
});

test('a PCIe card without NVLink is no alarm', async () => {
  const wrapHost = showing({
    tools: { 'nvidia-smi nvlink': '', 'nvidia-smi -q': (xml) => xml.replace(/<fabric>.*?<\/fabric>/gs, '') },
  });
  const options = { scope: 'probes', profile: { extends: 'pcie-gpu' } };
  const withoutSwitches = (host, name) => ({ ...wrapHost(host, name), files: host.files });
  const run = await simulate(
    { nodes: 1 },
    { ...options, editMachine: (machine) => ({ ...machine, nvswitches: [] }), wrapHost: withoutSwitches },
  );
  expect(run.node(1)).toMatchObject({ findings: [], unmeasured: [] });
});

test('a restart of Fabric Manager is never advised alone', async () => {
  const [{ remedy }] = (await probed({ files: { '/proc/900/stat': null } })).findings;
  expect(remedy).toContain('reboot');
});

test('a nvidia-smi that was killed before a restart, and is still there, is not joined by another', async () => {
  const files = {
    '/proc/50/stat': statFile(50, 'nvidia-smi', { state: 'D' }),
    '/proc/50/status': 'ShdPnd:\t0000000000000100',
    '/proc/50/cmdline': 'nvidia-smi\0-q\0-x\0',
  };
  const tools = { 'nvidia-smi': () => expect.unreachable() };
  expect((await probed({ files, tools })).findings).toMatchObject([{ code: 'gpu.driver-stuck', severity: 'fail' }]);
  expect(labelsOf(await probed({ files: { ...files, '/proc/50/status': 'ShdPnd:\t0000000000000000' } }))).toBe('');
  expect(labelsOf(await probed({ files: { ...files, '/proc/50/cmdline': 'nvidia-smi\0dmon\0' } }))).toBe('');
});

test('a node whose GPUs are in use is left alone', async () => {
  const run = await simulate({ nodes: 3 }, { wrapHost: showing({ ...onGpu('0::/job_1'), on: 'gpu0002' }) });
  expect(run.notPassed).toEqual({ gpu0002: 'inconclusive gpu.busy' });
  expect(
    run.attempts.filter(({ stage, results }) => stage !== 'probe' && results.some(({ node }) => node === 'gpu0002')),
  ).toEqual([]);
});

test('the profile comes from the PCI bus when the driver is dead', async () => {
  expect((await probed({ tools: { 'nvidia-smi': exits(6, 'No devices were found') } })).profile).toBe('h800-sxm');
});

test.each([
  [7, 'None', 4, 'h800-sxm'],
  [1, 'None', 0, 'h800-sxm'],
  [7, 'Pass-Through', 0, 'h800-sxm'],
  [4, 'Pass-Through', 4, 'h800-sxm'],
  [1, 'Pass-Through', 0, 'pcie-gpu'],
])('%d GPUs, with virtualisation %s and %d NVSwitches, get %s', async (gpus, mode, switches, profile) => {
  const editMachine = (machine) => ({
    ...machine,
    gpus: machine.gpus.slice(0, gpus),
    nvswitches: machine.nvswitches.slice(0, switches),
  });
  const virtualised = showing({
    tools: { 'nvidia-smi -q': (xml) => xml.replaceAll('<virtualization_mode>None', `<virtualization_mode>${mode}`) },
  });
  const wrapHost = (host, name) => ({ ...virtualised(host, name), files: host.files });
  expect((await simulate({ nodes: 1 }, { scope: 'probes', editMachine, wrapHost })).node(1).profile).toBe(profile);
});

test('the odd one out is named, unless the profile allows its version', async () => {
  const wrapHost = showing({ on: 'gpu0002', files: { '/proc/sys/kernel/osrelease': '6.8.0' } });
  const labels = async (profile) =>
    (await simulate({ nodes: 3 }, { wrapHost, profile: { extends: 'h800-sxm', ...profile } })).nodes.map(labelsOf);
  expect(await labels({})).toEqual(['', 'warn node.odd-one-out', '']);
  expect(await labels({ fleet: { oddOneOut: 'fail' } })).toEqual(['', 'fail node.odd-one-out', '']);
  expect(await labels({ versions: { kernel: ['5.15.*', '6.8.0'] } })).toEqual(['', '', '']);
});

test('so is a node whose ports hang elsewhere', async () => {
  const wrapHost = showing({ on: 'gpu0003', tools: { 'nvidia-smi topo': (text) => text.replace('PIX', 'SYS') } });
  expect((await simulate({ nodes: 3 }, { wrapHost })).nodes.map(labelsOf)).toEqual(['', '', 'warn node.odd-one-out']);
});
