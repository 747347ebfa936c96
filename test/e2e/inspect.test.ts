import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { CATALOGUE } from '../../server/engine/catalogue.ts';
import { judgeSaved } from '../../server/engine/judge/inspect.ts';
import { NO_PROFILE } from '../../server/engine/model/profile.ts';
import { decodeText } from '../../shared/formats/clean.ts';
import { readSaved } from '../../shared/formats/saved.ts';
import { machineOf } from '../../sim/machine.ts';
import { nvidiaSmiTopo } from '../../sim/nvidia-smi.ts';
import { scenarioSchema } from '../../sim/scenario.ts';
import { MANGLINGS } from '../shared/formats/manglings.ts';
import { corpusEntries, corpusPath, corpusText, hasCorpus, mismatches } from '../support/corpus.ts';
import { profileOf } from '../support/in-process.ts';
import { labelsOf } from '../support/probed.ts';
import { createSandbox } from '../support/processes.ts';

const pathOf = (name) => resolve('test/fixtures/formats', name);
const fixture = (name) => readFileSync(pathOf(name), 'utf8');
const judged = (text, profile?) =>
  labelsOf({ findings: judgeSaved(CATALOGUE, readSaved(text), profile ? profileOf(profile) : NO_PROFILE) });

function sandboxed() {
  const sandbox = createSandbox();
  onTestFinished(sandbox.close);
  return sandbox;
}

const TWO_RANKS = fixture('nccl-tests/2-ranks.txt');
const TWO_HOSTS = TWO_RANKS.replace(/(Pid +1214 on +)vm/, '$1n2');
const XML = fixture('other/nvidia-smi-q-x.xml');
const TOPO = nvidiaSmiTopo(machineOf(scenarioSchema.parse({ nodes: 1 }), 1));
const H100 = { extends: 'h100-sxm' };
const rails = (limits) => ({ ...H100, nccl: { rails: { minShare: null, ...limits } } });

test.each([
  ['a good run', TWO_RANKS, null, ''],
  ['wrong data', TWO_RANKS.replace(/1\.85 +0/, '1.85      12'), null, 'fail nccl.wrong-data'],
  ['a failed run', fixture('nccl-tests/too-few-gpus.txt'), null, 'fail saved.failed'],
  ['a run cut off', TWO_RANKS.split('     4194304')[0], null, 'error saved.cut-off'],
  [
    'ranks that each ran alone',
    fixture('nccl-tests/1-rank.txt').replace(/^.*\n/gm, (line) => line + line.replace(/Pid +\d+/, 'Pid   9999')),
    null,
    'fail nccl-tests.ran-alone',
  ],
  ['a pair above its floor', TWO_HOSTS, rails({ size: '64MiB', minBusbwGBps: 1.8 }), ''],
  ['a pair below it', TWO_HOSTS, rails({ size: '64MiB', minBusbwGBps: 1.9 }), 'fail saved.slow'],
  ['a sweep that stops short of the named size', TWO_HOSTS, H100, 'error saved.unjudged'],
  ['a shape with no floor', TWO_RANKS, H100, 'warn saved.unjudged'],
  ['TCP, with no profile', fixture('other/nccl-info-socket.log'), null, 'warn nccl.transport'],
  ['TCP where RDMA is required', fixture('other/nccl-info-socket.log'), H100, 'fail nccl.transport'],
  [
    'the same, among the rows of nccl-tests',
    `${fixture('other/nccl-info-socket.log')}${TWO_RANKS}`,
    H100,
    'fail nccl.transport, warn saved.unjudged',
  ],
  ['"Using network Socket" on one node', 'n:1:1 [0] NCCL INFO Using network Socket', H100, 'warn job.unfinished'],
  [
    'no GPUDirect',
    'n:1:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/IBext/0',
    H100,
    'fail nccl.gpudirect, warn job.unfinished',
  ],
  ['a second node with a lost GPU', XML + XML.replace('81559 MiB', 'GPU is lost'), null, 'fail gpu.lost'],
  [
    'a fatal Xid before XML that is cut off',
    `[ 12.5] NVRM: Xid (PCI:0000:00:06): 119, pid=1\n${XML.slice(0, 5000)}`,
    null,
    'fail kernel.xid, error saved.cut-off',
  ],
  [
    "a second node's ports",
    fixture('ibstat/no-sm.txt').replace('Initializing', 'Active') + fixture('ibstat/no-sm.txt'),
    null,
    'fail rdma.subnet-manager',
  ],
  [
    'a second matrix without NVLink',
    TOPO + TOPO.replaceAll('NV8', 'SYS'),
    { extends: 'h800-sxm' },
    'fail gpu.topology',
  ],
  ['a matrix with too few links', TOPO, H100, 'fail gpu.topology'],
  ['a matrix with too few GPUs', fixture('nvidia-smi-topo/one-gpu.txt'), H100, 'fail gpu.topology'],
  [
    'a lost GPU among the others',
    `${TOPO}\nUnable to determine the device handle for GPU7: Unknown Error`,
    null,
    'fail saved.failed',
  ],
  ['a peer lost', fixture('other/nccl-warn-peer-killed.log'), null, 'error job.died'],
  [
    'one host of two without GPUDirect',
    ['a', 'b']
      .map((host) => `${host}:1:1 [0] NCCL INFO Channel 00/0 : 0 -> 1 via NET/IB/0${host === 'a' ? '/GDRDMA' : ''}`)
      .join('\n'),
    H100,
    'fail nccl.gpudirect, warn job.unfinished',
  ],
  [
    'TCP chosen between two nodes',
    fixture('other/nccl-info-socket.log').replace(/.* via NET.*/g, ''),
    H100,
    'fail nccl.transport',
  ],
  ['one GPU', fixture('other/nvidia-smi-q-x.xml'), null, ''],
  ['one GPU of eight', fixture('other/nvidia-smi-q-x.xml'), H100, 'fail gpu.count'],
  [
    'a fatal Xid pasted after it',
    `${fixture('other/nvidia-smi-q-x.xml')}\n[ 12.5] NVRM: Xid (PCI:0000:00:06): 79, pid=1`,
    null,
    'fail kernel.xid',
  ],
  ['no subnet manager', fixture('ibstat/no-sm.txt'), null, 'fail rdma.subnet-manager'],
  ['a killed perftest peer', fixture('perftest/fail_peer_killed.txt'), null, 'fail saved.failed'],
  ['a slow write', fixture('perftest/write_bw_MBps.client.txt'), { extends: 'lab-100g' }, 'fail saved.slow'],
  ['a refused iperf3', fixture('iperf3/refused.json'), null, 'fail saved.failed'],
  ['a fast one', fixture('iperf3/ok.json'), { tcp: { minGbps: 0.3 } }, ''],
  ['a slow one', fixture('iperf3/ok.json'), { tcp: { minGbps: 90 } }, 'fail saved.slow'],
])('%s', (_, text, profile, labels) => {
  expect(judged(text, profile)).toBe(labels);
});

test('a DCGM test that failed or was skipped is no pass, whatever the overall result says', () => {
  const diag = (status) =>
    JSON.stringify({
      'DCGM Diagnostic': {
        test_categories: [
          {
            category: 'c',
            tests: [
              {
                name: 'memory',
                results: [{ entity_group: 'GPU', entity_id: 0, status }],
                test_summary: { status: 'Pass' },
              },
            ],
          },
        ],
      },
    });
  expect(['Pass', 'Fail'].map((status) => judged(diag(status)))).toEqual(['', 'fail dcgm.test']);
  expect(judged(diag('Skip').replace('"Pass"', '"Skip"'))).toBe('error dcgm.skipped');
});

test('exit codes: 2 outranks 1, which outranks 3, and a bad file does not hide the others', async () => {
  const { run, write } = sandboxed();
  const good = pathOf('nccl-tests/2-ranks.txt');
  const failed = pathOf('iperf3/refused.json');
  const cut = write('cut.xml', fixture('other/nvidia-smi-q-x.xml').slice(0, 5000));
  const codeOf = async (...files) => (await run(['inspect', ...files])).code;
  expect([await codeOf(good), await codeOf(good, cut), await codeOf(cut, failed)]).toEqual([0, 3, 1]);

  const bad = [
    write('empty', ' \n'),
    write('binary', Buffer.from([0x7f, 0x45, 0, 0, 1, 2, 0, 0xff, 3])),
    write('letter', 'Dear buyer,'),
    'absent',
  ];
  const { code, stdout, stderr } = await run(['inspect', '--json', failed, ...bad]);
  expect([code, JSON.parse(stdout).map(({ format }) => format)]).toEqual([2, ['iperf3', null, null, null, null]]);
  expect(stderr).toMatch(/^.*is empty\n.*not text\n.*none of nvidia-smi-xml.*\n.*no such file\n$/);
});

describe.skipIf(!hasCorpus)('the corpus', () => {
  const entries = corpusEntries().filter(({ summary }) => summary);

  test('every summary matches, through the command', async () => {
    const results = JSON.parse((await sandboxed().run(['inspect', '--json', ...entries.map(corpusPath)])).stdout);
    expect(results).toHaveLength(entries.length);
    for (const [index, { file, format, summary }] of entries.entries())
      expect.soft(mismatches(results[index], { format, summary }), file).toEqual([]);
  });

  test('only the files that show a fault fail', () => {
    const failing = entries.filter((entry) => judged(corpusText(entry)).includes('fail')).map(({ file }) => file);
    const faulty = /\/(fail-|mock-|retired-pages|status-all-links|v4-gb10|xid119|xid48|a100-ibpanic)/;
    expect(failing).toEqual(entries.map(({ file }) => file).filter((file) => faulty.test(file)));
  });

  test.each([
    ['nvidia-smi-xml/h100x8-580.xml', 'h100-sxm'],
    ['nvidia-smi-xml/b200x8-580.xml', 'b200-sxm'],
    ['nvidia-smi-xml/l40s-595.xml', 'pcie-gpu'],
    ['nvidia-smi-topo/h100x8-12nics.txt', 'h100-sxm'],
    ['nvidia-smi-nvlink/status-a100x8.txt', 'a100-sxm'],
    ['nvidia-smi-nvlink/status-h100-one-gpu.txt', 'h100-sxm'],
    ['ibstat/a100-all-active.txt', 'a100-sxm'],
    ['ibstat/h100-all-active-0.txt', 'h100-sxm'],
    ['ibstat/h100-some-down-0.txt', 'h100-sxm'],
    ['nccl-tests/old-allreduce-a100x8.log', 'a100-sxm'],
    ['nccl-tests/h100-10node-80rank-five-collectives.log', 'h100-sxm'],
    ['nccl-tests/v2.17.8-2node-allreduce-then-sendrecv.log', 'h100-sxm'],
    ['nccl-debug/ib-gdrdma-h100-2node.log', 'h100-sxm'],
  ])('the healthy %s meets %s', (file, profile) => {
    expect(judged(corpusText({ file }), { extends: profile })).not.toMatch(/fail|error/);
  });

  test.each(['nvidia-smi-xml/mock-gb200-gpu-lost.xml', 'nccl-debug/ib-gdrdma-h100-2node.log'])(
    '%s reads the same however it was saved',
    (file) => {
      function read(bytes) {
        const { format, summary, parts } = readSaved(decodeText(Buffer.from(bytes)));
        return { format, summary, facts: parts.flatMap(({ facts }) => facts) };
      }
      const text = corpusText({ file });
      const clean = read(text);
      for (const [how, mangle] of Object.entries(MANGLINGS)) expect.soft(read(mangle(text)), how).toEqual(clean);
    },
  );
});
