import { expect, test } from 'vitest';
import { defaultAgentConfig } from '../../../agent/config.ts';
import { logAtEnrolmentOf } from '../../../agent/live/events.ts';
import { runProbes } from '../../../agent/probes/index.ts';
import { CATALOGUE } from '../../../server/engine/catalogue.ts';
import { judgeFacts } from '../../../server/engine/judge/inspect.ts';
import { NO_PROFILE } from '../../../server/engine/model/profile.ts';
import { openDataDir } from '../../../shared/data-dir.ts';
import { openFacts } from '../../../shared/facts/envelope.ts';
import { createSimFabric } from '../../../sim/fabric.ts';
import { createSimHost } from '../../../sim/host.ts';
import { machineOf } from '../../../sim/machine.ts';
import { scenarioSchema } from '../../../sim/scenario.ts';
import { simulate } from '../../support/in-process.ts';
import { labelsOf, probed, showing, smi } from '../../support/probed.ts';
import { scratchDir } from '../../support/scratch.ts';

const xid = (code, rest = 'pid=1, details') => `NVRM: Xid (PCI:0000:15:00): ${code}, ${rest}`;
const kmsg = (...lines) => ({
  files: { '/dev/kmsg': lines.map((line, i) => `4,${i},${(i + 1) * 1000},-;${line}`).join('\n') },
});

test.each([46, 48, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158])(
  'Xid %d fails the node',
  async (code) => {
    expect((await probed(kmsg(xid(code)))).findings).toMatchObject([
      { severity: 'fail', code: 'kernel.xid', part: '0000:15:00.0', observed: code },
    ]);
  },
);

test.each([
  ['the Xids that applications cause', [13, 31, 43, 45].map((code) => xid(code)), ''],
  [
    'a GPU that would not start',
    ['NVRM: GPU 0000:15:00.0: RmInitAdapter failed! (0x23:0x65:1426)'],
    'warn kernel.gpu-init',
  ],
  ['a contained memory error', [xid(94)], 'warn kernel.xid'],
  ['an unknown Xid', [xid(999)], 'warn kernel.xid'],
  ['an NVLink error that says it is not fatal', [xid(145, 'RLW_SRC_TRACK Nonfatal XC0 i0 Link 02')], 'warn kernel.xid'],
  ['one that says it is, after that', [xid(145, 'RLW Nonfatal XC0'), xid(145, 'RLW Fatal XC0')], 'fail kernel.xid'],
  ['the many events of one fault', [xid(63), xid(48), xid(45), xid(154)], 'fail kernel.xid'],
  [
    'a GPU gone with no Xid',
    [
      'NVRM: The NVIDIA GPU 0000:15:00.0\\x0aNVRM: (PCI ID: 10de:2324) installed in this system has\\x0aNVRM: fallen off the bus and is not responding to commands.',
    ],
    'fail kernel.gpu-off-bus',
  ],
  [
    'a fatal SXid',
    ['nvidia-nvswitch0: SXid (PCI:0000:e1:00.0): 20034, Fatal, Link 30 LTSSM Fault Up'],
    'fail kernel.sxid',
  ],
  [
    'one that is not',
    ['nvidia-nvswitch0: SXid (PCI:0000:e1:00.0): 12028, Non-fatal, Link 32 egress'],
    'warn kernel.sxid',
  ],
  [
    'a fatal PCIe error',
    ['pcieport 0000:10:01.0: AER: Uncorrected (Fatal) error received: 0000:15:00.0'],
    'fail kernel.pcie',
  ],
  ['a corrected one', ['pcieport 0000:10:01.0: AER: Corrected error received: 0000:15:00.0'], ''],
  [
    'an uncorrected memory error',
    ['EDAC MC0: 1 UE memory read error on CPU_SrcID#0_MC#0_Chan#1_DIMM#0'],
    'fail kernel.machine-check',
  ],
  [
    'a sick adapter',
    ["mlx5_core 0000:13:00.0: poll_health:819:(pid 0): device's health compromised - reached miss count"],
    'fail kernel.mlx5',
  ],
])('%s', async (_, lines, labels) => {
  expect(labelsOf(await probed(kmsg(...lines)))).toBe(labels);
});

test('repeats are folded', async () => {
  const [finding] = (await probed(kmsg(...Array(5000).fill(xid(119))))).findings;
  expect(finding.evidence).toEqual([expect.stringMatching(/^5000 x /)]);
});

test('a fatal event fails a node whatever its profile, and a log that cannot be read matters only where it is required', async () => {
  const profile = { extends: 'lab-100g', rdma: { names: ['mlx5_0'] } };
  expect(labelsOf(await probed({ ...kmsg(xid(79)), profile }))).toBe('fail kernel.xid');
  expect(labelsOf(await probed({ files: { '/dev/kmsg': null }, profile }))).toBe('');
  expect(labelsOf(await probed({ files: { '/dev/kmsg': null } }))).toBe('error probe.failed');
});

test('a fatal event clears by a reboot, and not by scrolling out of the log', async () => {
  const { records } = await simulate({ nodes: 3, faults: [{ kind: 'xid', node: 1, code: 79 }] });
  expect((await simulate({ nodes: 3 }, { records })).notPassed).toEqual({ gpu0001: 'fail kernel.xid' });
  const wrapHost = showing({ files: { '/proc/sys/kernel/random/boot_id': 'another' } });
  expect((await simulate({ nodes: 3 }, { records, wrapHost })).notPassed).toEqual({});
});

test('an event from before enrolment only warns, until it repeats or a probe confirms it', async () => {
  const scenario = scenarioSchema.parse({ nodes: 1 });
  const dataDir = openDataDir(scratchDir());
  const nodeWith = (changes) => ({
    name: 'gpu0001',
    config: defaultAgentConfig(),
    host: showing(changes)(createSimHost(machineOf(scenario, 1), createSimFabric(scenario)), 'gpu0001'),
  });
  await logAtEnrolmentOf(nodeWith(kmsg(xid(119))), dataDir, false);

  async function afterRestart(changes) {
    const node = nodeWith(changes);
    const facts = openFacts(
      await runProbes({ ...node, logAtEnrolment: await logAtEnrolmentOf(node, dataDir, true) }, ['bootLog', 'gpus']),
    );
    return judgeFacts(CATALOGUE, facts, NO_PROFILE).find(({ code }) => code === 'kernel.xid').severity;
  }
  expect(await afterRestart(kmsg(xid(119)))).toBe('warn');
  expect(await afterRestart(kmsg(xid(119), xid(119)))).toBe('fail');
  expect(await afterRestart({ ...kmsg(xid(119)), ...smi('action>None', 'action>Reset') })).toBe('fail');
  expect(await afterRestart({ files: { ...kmsg(xid(119)).files, '/proc/sys/kernel/random/boot_id': 'another' } })).toBe(
    'fail',
  );
});

test('a log that no longer reaches back to the boot says so', async () => {
  expect(labelsOf(await probed({ files: { '/dev/kmsg': '6,918273,5000,-;eth0: link up' } }))).toBe(
    'warn kernel.log-wrapped',
  );
});
