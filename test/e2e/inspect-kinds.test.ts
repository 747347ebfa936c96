import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { gzipSync } from 'node:zlib';
import { create } from 'tar';
import { describe, expect, onTestFinished, test } from 'vitest';
import { CATALOGUE } from '../../server/engine/catalogue.ts';
import { judgeSaved } from '../../server/engine/judge/inspect.ts';
import { kernelFindings } from '../../server/engine/kit/kernel-events.ts';
import { NO_PROFILE } from '../../server/engine/model/profile.ts';
import { range } from '../../shared/collections.ts';
import { parseKernelLog } from '../../shared/formats/kernel-log.ts';
import { readSaved } from '../../shared/formats/saved.ts';
import { profileOf } from '../support/in-process.ts';
import { labelsOf } from '../support/probed.ts';
import { createSandbox } from '../support/processes.ts';

const judged = (text, profile = NO_PROFILE) => labelsOf({ findings: judgeSaved(CATALOGUE, readSaved(text), profile) });
const dmesg = (...lines) =>
  lines
    .flat()
    .map((line, index) => `[ ${100 + index}.000000] ${line}\n`)
    .join('');
const XID = 'NVRM: Xid (PCI:0000:1b:00):';
const LOST = 'NVRM: nvCheckOkFailedNoLog: Check failed: GPU lost from the bus [NV_ERR_GPU_IS_LOST] (0x0000000F)';
const flaps = (count) =>
  range(count).flatMap(() => ['up', 'down'].map((state) => `mlx5_core 0000:2c:00.0 eth2: Link ${state}`));

describe('kernel events', () => {
  test.each([
    [['Kernel panic - not syncing: Attempted to kill init!'], 'fail kernel.panic', 'warn kernel.panic'],
    [['NVRM: API mismatch: the client has the version 1, but'], 'fail kernel.api-mismatch', 'warn kernel.api-mismatch'],
    [
      ['NVRM: knvlinkUpdatePostRxDetectLinkMask_IMPL: Failed to update Rx Detect Link mask!'],
      'fail kernel.nvlink',
      'warn kernel.nvlink',
    ],
    [
      ['mlx5_core 0000:2c:00.0: AMD-Vi: Event logged [IO_PAGE_FAULT domain=0x1]'],
      'fail kernel.iommu',
      'warn kernel.iommu',
    ],
    [['DMAR: [DMA Read NO_PASID] Request device [01:00.2] fault addr 0x0'], 'warn kernel.iommu', 'warn kernel.iommu'],
    [flaps(5), 'fail kernel.link-flaps', 'warn kernel.link-flaps'],
    [flaps(4), '', ''],
    [[LOST], 'fail kernel.gpu-off-bus', 'fail kernel.gpu-off-bus'],
    [[`${XID} 79, pid=1`, LOST], 'fail kernel.xid', 'fail kernel.xid'],
    [[`${XID} 45, pid=1, Ch 1 caused by previous Xid 95`], 'fail kernel.xid', 'fail kernel.xid'],
    [[`${XID} 45, pid=1, Ch 1 caused by previous Xid 31`], '', ''],
  ])('%j is "%s" in a file, and "%s" on a live node', (lines, saved, live) => {
    const { events } = parseKernelLog(dmesg(lines));
    expect([judged(dmesg(lines)), labelsOf({ findings: kernelFindings(events, {}) })]).toEqual([saved, live]);
  });

  test("one line like the kernel's passes no other file", () => {
    expect(judged(`${'some = thing\n'.repeat(30)}ACPI: yes\n`)).toBe('error saved.unjudged');
  });
});

const smiText = (attached, ...gpus) =>
  `==============NVSMI LOG==============\n\nAttached GPUs    : ${attached}\n${gpus.map((body, index) => `GPU 00000000:1${index}:00.0\n${body}\n`).join('')}`;
const rows = (failure) =>
  `    Remapped Rows\n        Uncorrectable Error : 0\n        Pending : No\n        Remapping Failure Occurred : ${failure}`;
const burn = (errors, end = '') =>
  `Burning for 9 seconds.\n100.0%  proc'd: 5 (1 Gflop/s) - 5 (1 Gflop/s)   errors: ${errors}   temps: 70 C - 70 C\n${end}`;
const VERDICTS = 'Tested 2 GPUs:\n\tGPU 0: OK\n\tGPU 1: OK\n';
const dcgm = (name, status, id) =>
  JSON.stringify({
    'DCGM Diagnostic': {
      test_categories: [{ tests: [{ name, results: [{ status, warnings: [{ error_id: id, warning: 'w' }] }] }] }],
    },
  });

test.each([
  ["nvidia-smi's text", smiText(2, rows('No'), rows('No')), ''],
  [
    'with a worn GPU, beside a clean kernel log',
    dmesg('NVRM: loading') + smiText(2, rows('No'), rows('Yes')),
    'fail gpu.memory-worn',
  ],
  ['with a GPU left out', smiText(2, rows('No')), 'error saved.cut-off'],
  [
    "another tool's word of a fault, beside a clean log",
    `${dmesg(range(9).map(() => 'NVRM: loading'))}memtest: GPU 3 failed\n`,
    'error saved.unjudged',
  ],
  ['gpu-burn', burn('0 - 0', VERDICTS), ''],
  ['stopped early', burn('0 - 0'), 'error saved.cut-off'],
  ['stopped early with errors', burn('0 - 7  (WARNING!)'), 'fail saved.failed, error saved.cut-off'],
  ['with a dead process that it calls OK', burn('0 - 0  (DIED!)', VERDICTS), 'fail saved.failed'],
  ["DCGM's pass without memory", dcgm('memory', 'Pass', 56), 'error dcgm.skipped'],
  ["nvbandwidth's refusal", dcgm('nvbandwidth', 'Fail', 38), 'error dcgm.skipped'],
  ['the same error of another test', dcgm('diagnostic', 'Fail', 38), 'fail dcgm.test'],
  [
    'a job that shows neither an end nor an error',
    'W0101 torch/distributed/run.py:1] Setting OMP_NUM_THREADS\nstep 1\n',
    'error job.unfinished',
  ],
])('%s', (_, text, labels) => {
  expect(judged(text)).toBe(labels);
});

test('a spare port does not stand in for one that has left the fabric', () => {
  const port = (index, state, smLid) =>
    `CA 'mlx5_${index}'\n\tNumber of ports: 1\n\tPort 1:\n\t\tState: ${state}\n\t\tPhysical state: ${state === 'Down' ? 'Polling' : 'LinkUp'}\n\t\tRate: 400\n\t\tBase lid: ${smLid && 9 + index}\n\t\tSM lid: ${smLid}\n\t\tLink layer: InfiniBand\n`;
  const up = range(8)
    .map((index) => port(index, 'Active', 1))
    .join('');
  const profile = profileOf({ extends: 'h100-sxm' });
  expect([0, 1].map((smLid) => judged(up + port(8, 'Down', smLid), profile))).toEqual(['', 'error rdma.port-down']);
});

test('folders and archives give an entry a file, and a stray file neither hides a failure nor passes', async () => {
  const sandbox = createSandbox();
  onTestFinished(sandbox.close);
  const at = (name) => join(sandbox.dir, name);
  for (const folder of ['bad/deep', 'good', 'empty']) mkdirSync(at(folder), { recursive: true });
  writeFileSync(at('bad/deep/dmesg.gz'), gzipSync(dmesg(`${XID} 79, pid=1`)));
  writeFileSync(at('bad/notes'), 'ring me');
  writeFileSync(at('good/dmesg'), dmesg('NVRM: loading'));
  symlinkSync('..', at('good/loop'));
  await create({ cwd: sandbox.dir, file: at('bad.tgz'), gzip: true }, ['bad']);
  writeFileSync(at('cut.tgz'), readFileSync(at('bad.tgz')).subarray(0, -30));

  const results = await Promise.all(
    ['bad', 'bad.tgz', 'good', 'empty', 'cut.tgz'].map((name) => sandbox.start(['inspect', name, '--json']).ended),
  );
  expect(results.map(({ code }) => code)).toEqual([1, 1, 3, 2, 2]);
  expect(
    JSON.parse(results[1].stdout)
      .map(({ file, format }) => `${file} ${format}`)
      .sort(),
  ).toEqual(['bad.tgz/bad/deep/dmesg.gz kernel-log', 'bad.tgz/bad/notes null']);
});

test("the files of a job's ranks are judged together, and those of two jobs apart", async () => {
  const sandbox = createSandbox();
  onTestFinished(sandbox.close);
  const timeout = (rank) => `[rank${rank}]:[E1 ProcessGroupNCCL.cpp:1] Watchdog caught collective operation timeout\n`;
  const ranks = [0, 1, 3].map((rank) => sandbox.write(`rank-${rank}.log`, timeout(rank)));
  const jobs = [
    [0, 1, 3],
    [0, 2, 3],
  ].map((own, job) => sandbox.write(`slurm-${job}.out`, own.map(timeout).join('')));
  const dumps = resolve('test/fixtures/formats/flight-recorder');
  const { code, stdout } = await sandbox.run(['inspect', '--json', ...ranks, ...jobs, dumps]);
  expect([
    code,
    JSON.parse(stdout).map(({ format, summary }) => `${format} ${summary.suspects.map(({ rank }) => rank)}`),
  ]).toEqual([3, [2, 2, 2, 2, 1].map((rank) => `job-log ${rank}`).concat(Array(4).fill('flight-recorder 1'))]);
});
