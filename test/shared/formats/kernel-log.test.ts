import { expect, it } from 'vitest';
import { cleanText } from '../../../shared/formats/clean.ts';
import { parseKernelLog } from '../../../shared/formats/kernel-log.ts';
import { fixture } from './formats.ts';

const eventsOf = (text: string) => parseKernelLog(cleanText(text))?.events;

it('reads dmesg, and counts a report of several lines once', () => {
  expect(eventsOf(fixture('kernel-log/made-faults.txt'))).toMatchObject([
    { kind: 'mlx5', topic: 'pcie-bandwidth', pciAddress: '0000:2a:00.0' },
    {
      kind: 'xid',
      code: 74,
      pciAddress: '0000:4c:00.0',
      level: null,
      count: 2,
      firstUptimeUs: 90_000_001,
      lastUptimeUs: 95_500_000,
    },
    { kind: 'sxid', code: 24007, level: 'fatal', count: 1 },
    { kind: 'aer', pciAddress: '0000:11:00.0', level: 'corrected', count: 1 },
    { kind: 'fallen-off-bus', pciAddress: '0000:5d:00.0', firstUptimeUs: 200_000_000 },
  ]);
});

it('reads /dev/kmsg', () => {
  expect(parseKernelLog(fixture('kernel-log/made-kmsg.txt'))).toMatchObject({
    lines: 3,
    events: [
      {
        kind: 'fallen-off-bus',
        pciAddress: '0000:5d:00.0',
        firstUptimeUs: 5_000_000,
        line: expect.stringContaining('.0 NVRM: (PCI'),
      },
      { kind: 'mlx5', topic: 'health', pciAddress: '0000:2a:00.1' },
    ],
  });
});

it("reads syslog with its times and repeats, but not other programs' lines", () => {
  expect(eventsOf(fixture('kernel-log/made-journal.txt'))).toMatchObject([
    { code: 79, count: 41, firstUptimeUs: null, line: expect.stringMatching(/^Mar 3 08:00:01/) },
  ]);
});

it('finds nothing in a healthy boot', () => {
  expect(eventsOf(fixture('kernel-log/made-healthy.txt'))).toEqual([]);
});

it.each([
  ['NVRM: Xid (0000:03:00): 31, Ch 1', { code: 31, pciAddress: '0000:03:00.0' }],
  ['NVRM: Xid (PCI:0001:03:00 GPU-I:05): 94, contained', { code: 94, pciAddress: '0001:03:00.0' }],
  ['NVRM: GPU 0000:03:00.0: GPU has fallen off the bus.', { kind: 'fallen-off-bus', pciAddress: '0000:03:00.0' }],
  ['nvidia-nvswitch0: SXid (PCI:0000:07:00.0): 22013, Non-fatal, Link 2', { kind: 'sxid', level: null }],
  [
    'pcieport 0000:00:01.0: AER: Uncorrectable (Non-Fatal) error message received from 0000:02:00.0',
    { level: 'uncorrected' },
  ],
  [
    'pcieport 0000:00:01.0: AER: Multiple Uncorrected (Fatal) error received: id=0209',
    { level: 'fatal', pciAddress: '0000:02:01.1' },
  ],
  [
    '{1}[Hardware Error]: event severity: fatal\n{1}[Hardware Error]:   device_id: 0000:02:00.0',
    { kind: 'aer', level: 'fatal' },
  ],
  [
    '{1}[Hardware Error]: event severity: corrected\n{1}[Hardware Error]:  section_type: memory error',
    { kind: 'mce', level: 'corrected' },
  ],
  ['mce: [Hardware Error]: Machine check events logged', { kind: 'mce', level: null }],
  ['mce: [Hardware Error]: CPU 1: Machine Check: 0 Bank 7: 8c00004000010090', { level: 'corrected' }],
  ['mce: [Hardware Error]: CPU 1: Machine Check Exception: 5 Bank 7: be00000000800400', { level: 'uncorrected' }],
  ['EDAC MC1: 2 UE memory read error on DIMM_A1', { kind: 'mce', level: 'uncorrected' }],
  ['mlx5_core 0000:2a:00.0: Detected insufficient power on the PCIe slot (27W).', { topic: 'power' }],
  [
    'mlx5_core 0000:2a:00.0: Port module event[error]: module 0, Cable error, High Temperature',
    { topic: 'temperature' },
  ],
  ['mlx5_core 0000:2a:00.0: Port module event[error]: module 0, Cable error, Bus stuck', { topic: 'cable' }],
  [
    'mlx5_core 0000:2a:00.0: ACCESS_REG(0x805) timeout. Will cause a leak of a command resource',
    { topic: 'command-timeout' },
  ],
  ['mlx5_core 0000:2a:00.0: synd 0x1: firmware internal error', { topic: 'firmware' }],
])('reads %s', (line, event) => {
  expect(eventsOf(line)).toMatchObject([event]);
});

it('[long] folds a flood into one short event', () => {
  const flood = `[1.000000] NVRM: Xid (PCI:0000:03:00): 13, ${'x'.repeat(5000)}\n${'[2.000000] NVRM: Xid (PCI:0000:03:00): 13, y\n'.repeat(799_999)}`;
  const events = parseKernelLog(flood)?.events;
  expect(events).toMatchObject([{ count: 800_000, firstUptimeUs: 1e6, lastUptimeUs: 2e6 }]);
  expect(JSON.stringify(events).length).toBeLessThan(1000);
});
