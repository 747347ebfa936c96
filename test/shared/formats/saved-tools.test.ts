import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { CATALOGUE } from '../../../server/engine/catalogue.ts';
import { judgeSaved } from '../../../server/engine/judge/inspect.ts';
import { NO_PROFILE } from '../../../server/engine/model/profile.ts';
import { range } from '../../../shared/collections.ts';
import { createLineDecoder, decodeText } from '../../../shared/formats/clean.ts';
import { concludeJob } from '../../../shared/formats/job-suspects.ts';
import { parsePickle } from '../../../shared/formats/pickle.ts';
import { readSaved } from '../../../shared/formats/saved.ts';
import { TOOL_SIGN } from '../../../shared/formats/saved-formats.ts';
import { damaged, FUZZING } from '../../support/damaged.ts';
import { profileOf } from '../../support/in-process.ts';
import { labelsOf } from '../../support/probed.ts';
import { fixture, fixturesOf } from './formats.ts';
import { MANGLINGS } from './manglings.ts';

const findingsIn = (text, profile = NO_PROFILE) => judgeSaved(CATALOGUE, readSaved(text), profile);
const judged = (text, profile?) => labelsOf({ findings: findingsIn(text, profile) });
const messagesIn = (text) => findingsIn(text).map(({ message }) => message);

const SMI = fixture('nvidia-smi-table/one-gpu.txt');
const XID = (code) => `[  812.000000] NVRM: Xid (PCI:0000:1b:00): ${code}, pid=1`;
const BOOT = '[    0.000000] Linux version 6.8.0';

const pci = (address, title, width, { cap = 16, speed = 32, more = '' } = {}) =>
  `${address} ${title}\n${more}\t\tLnkCap:\tPort #0, Speed 32GT/s, Width x${cap}\n\t\tLnkSta:\tSpeed ${speed}GT/s, Width x${width}\n\n`;
const bridge = (address, below, width, { acs = '-', ...link } = {}) =>
  pci(address, 'PCI bridge: Broadcom', width, {
    ...link,
    more: `\tBus: primary=00, secondary=${below}, subordinate=ff\n\t\tACSCtl:\tReqRedir${acs} CmpltRedir${acs}\n`,
  });
const [GPU, ADAPTER] = ['3D controller: NVIDIA Corporation GH100', 'Infiniband controller: Mellanox Technologies'];
const lspci = ({ width = 16, cap = 16, acs = '-', speed = 32, gpu = GPU } = {}) =>
  bridge('20:01.0', '21', 16) +
  bridge('21:00.0', '22', 16) +
  bridge('22:00.0', '23', width, { cap, acs }) +
  bridge('22:01.0', '24', 16) +
  pci('23:00.0', gpu, width, { speed: 2.5 }) +
  pci('24:00.0', ADAPTER, 16, { speed });

const RULE = '+---------------------------+------------------------------------------------+\n';
const dcgm = (...rows) =>
  `${RULE}| Diagnostic                | Result                                         |\n+-----  Hardware  ----------+----+\n${rows.map(([name, cell]) => `| ${name.padEnd(25)} | ${cell.padEnd(46)} |\n`).join('')}${RULE}`;

const nvbandwidth = (row, end = 'SUM host_to_device_memcpy_ce 1\n') =>
  `nvbandwidth Version: v0.8\nRunning host_to_device_memcpy_ce.\nmemcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)\n      0     1     2\n 0 ${row}\n\n${end}`;
const nvbandwidthJson = (testcase) =>
  JSON.stringify({ nvbandwidth: { testcases: [{ name: 'a', ...testcase }] } }, null, 1);

const matrix = (title, value) => `${title}\n   D\\D     0      1\n     0 900.00 ${value}\n     1 ${value} 900.00\n`;
const p2p = (peerGBps, latencyUs = '2.10') =>
  `[P2P (Peer-to-Peer) GPU Bandwidth Latency Test]\n${matrix('Unidirectional P2P=Disabled Bandwidth Matrix (GB/s)', '20.00')}${matrix('Unidirectional P2P=Enabled Bandwidth (P2P Writes) Matrix (GB/s)', peerGBps)}${matrix('P2P=Enabled Latency (P2P Writes) Matrix (us)', latencyUs).replaceAll('900.00', '  1.50')}`;

const verdict = (changes = {}) =>
  JSON.stringify(
    {
      name: 'n1',
      status: 'pass',
      accepted: true,
      gate: 'allow',
      profile: 'p',
      findings: [],
      unmeasured: [],
      simulated: false,
      ...changes,
    },
    null,
    2,
  );
const FAILURE = { code: 'gpu.ecc', severity: 'fail', message: 'm', remedy: 'r', evidence: [] };

const report = (...sections) =>
  ['Start of NVIDIA bug report log file.', ...sections].map((text) => `${'_'.repeat(44)}\n\n${text}\n\n`).join('');
const END = 'End of NVIDIA bug report log file.';

const WRITE = fixture('perftest/write_bw_MBps.client.txt');
const server = (text) => `* Waiting for client to connect... *\n${text.split(' #bytes')[0]}`;
const nccl = (...texts) => texts.map((text) => `n1:7:8 [0] ${text}\n`).join('');
const [BEGUN, CONNECTED] = ['START', 'COMPLETE'].map(
  (step) => `NCCL INFO comm 0x1 rank 0 nranks 2 cudaDev 0 - Init ${step}`,
);

const CASES = [
  ["nvidia-smi's table", SMI, ''],
  ['with ECC errors', SMI.replace(/ 0 \|\n\| N\/A/, ' 3 |\n| N/A'), 'fail gpu.ecc'],
  ['with a lost GPU', SMI.replace('N/A   42C    P0', 'ERR!  ERR!  ERR!'), 'fail gpu.lost'],
  ['with one sensor unread', SMI.replace('101W', 'ERR!'), 'error saved.unjudged'],
  ['cut off', SMI.split('| Processes')[0], 'error saved.cut-off'],
  ['with no driver', 'Failed to initialize NVML: Driver/library version mismatch\n', 'fail saved.failed'],

  ['lspci', lspci(), ''],
  ['with a narrow GPU', lspci({ width: 8 }), 'fail gpu.pcie-width'],
  ['in a slot that is no wider', lspci({ width: 8, cap: 8 }), ''],
  ['whose slot is not shown', pci('23:00.0', GPU, 8), 'error gpu.pcie-width'],
  ['with a slow adapter', lspci({ speed: 8 }), 'fail saved.slow'],
  ['with ACS on', lspci({ acs: '+' }), 'warn pci.acs'],
  ['with a GPU off the bus', lspci({ gpu: `${GPU} (rev ff)` }), 'fail saved.failed'],
  ['run without root', `23:00.0 ${GPU}\n\tCapabilities: <access denied>\n`, 'error saved.unjudged'],

  ["DCGM 4's table", dcgm(['memory', 'Pass'], ['', 'GPU0: Pass']), ''],
  [
    'with a GPU that failed under a pass',
    dcgm(['memory', 'Pass'], ['', 'GPU0: Pass'], ['', 'GPU1: Fail']),
    'fail dcgm.test',
  ],
  ['with a skipped test', dcgm(['PCIe', 'Skip - All']), 'error dcgm.skipped'],
  [
    'with a pass that had no memory to test',
    dcgm(['memory', 'Pass'], ['Warning: GPU0', `${'.'.repeat(34)}Couldn't all`], ['', 'ocate at least 75.0%']),
    'error dcgm.skipped',
  ],
  ['without its end', dcgm(['memory', 'Pass']).slice(0, -RULE.length), 'error saved.cut-off'],

  ["iperf3's text", fixture('iperf3-text/two-streams.txt'), ''],
  ['refused', fixture('iperf3-text/refused.txt'), 'fail saved.failed'],
  ['stopped', fixture('iperf3-text/two-streams.txt').split('- - -')[0], 'error saved.cut-off'],
  [
    'where nothing arrived',
    fixture('iperf3-text/server.txt').replaceAll('2.00 Gbits', '0.00 bits'),
    'fail saved.failed',
  ],

  ['nvbandwidth', nvbandwidth('55.10 54.90 27.70'), ''],
  ['with one GPU at a quarter', nvbandwidth('55.10 54.90 13.70'), 'error saved.slow'],
  ['that stops', nvbandwidth('55.10 54.90 55.00', ''), 'error saved.cut-off'],
  ['with an error of CUDA', nvbandwidth('', '[CUDA_ERROR_ECC] bad in expression cuInit(0)'), 'fail saved.failed'],
  ['as JSON', nvbandwidthJson({ status: 'Passed', bandwidth_matrix: [['55.1', '55.0']] }), ''],
  ['that failed', nvbandwidthJson({ status: 'Error', error: 'bad' }), 'fail saved.failed'],

  ['p2pBandwidthLatencyTest', p2p('250.00'), ''],
  ['slower with peer access', p2p('9.90'), 'warn saved.slow'],
  ['collapsed', p2p('0.60'), 'fail saved.slow'],
  ['with only its latency collapsed', p2p('25.00', '49000.00'), 'fail saved.slow'],
  ['that hung', p2p('250.00').split('P2P=Enabled Latency')[0], 'error saved.cut-off'],

  ['our own verdict', verdict(), ''],
  ['a failure', verdict({ status: 'fail', findings: [FAILURE] }), 'fail gpu.ecc'],
  ['an expired pass', verdict({ status: 'expired' }), 'error saved.unjudged'],
  ['a simulated pass', verdict({ simulated: true }), 'error saved.unjudged'],

  ['a bug report', report(BOOT, SMI, '/proc/cmdline\nGPU errors=remount-ro', END), 'warn saved.unjudged'],
  ['with no word of the GPUs', report(BOOT, END), 'error saved.unjudged'],
  ['without its end', report(BOOT, SMI), 'error saved.cut-off'],

  ["perftest's server and client on one terminal", server(WRITE) + WRITE, ''],
  ['a server that was stopped, and then another', server(WRITE) + server(WRITE) + WRITE, 'error saved.cut-off'],
  ['a server that prints no table', server(WRITE.replace('Write BW', 'Read Latency')), 'error saved.unjudged'],

  ["NCCL's lines alone", nccl(BEGUN, CONNECTED), 'warn job.unfinished'],
  ['that stop while it connects', nccl(BEGUN), 'error job.unfinished'],
  ['that end in a warning', nccl(BEGUN, CONNECTED, 'a.cc:1 NCCL WARN new'), 'error job.unfinished, warn saved.warning'],
  ['of a job that stops between steps', `${nccl(BEGUN, CONNECTED)}step 1\n`, 'error job.unfinished'],
  [
    'a RAS report of a healthy job',
    fixture('nccl-ras/healthy-json.txt').replace(/"AllReduce": \d+/g, '"AllReduce": 9'),
    'warn job.unfinished',
  ],
  ['of one that hangs', fixture('nccl-ras/absent.txt'), 'error job.hung'],
  ['cut off', fixture('nccl-ras/absent.txt').split('Errors\n=')[0], 'error job.unfinished'],
];

test.each(CASES)('%s', (_, text, labels) => {
  expect(judged(text)).toBe(labels);
});

test.each(Object.entries(MANGLINGS))('[long] all of those read the same with %s', (how, mangle) => {
  // These are dmesg's own, so a report with one on every line is a kernel log.
  const cases = CASES.filter(([, text]) => how !== 'date stamps' || !text.includes('bug report'));
  for (const [name, text, labels] of cases)
    expect.soft(judged(decodeText(Buffer.from(mangle(text)))), name).toBe(labels);
});

test('[long] whatever is left of them can be judged', () => {
  fc.assert(
    fc.property(damaged(CASES.map(([, text]) => text)), (text) => !readSaved(text) || Array.isArray(findingsIn(text))),
    FUZZING,
  );
});

test('a profile holds lspci, and a saved verdict, to its own terms', () => {
  const profile = profileOf({ extends: 'h100-sxm' });
  expect([lspci({ acs: '+' }), lspci({ width: 8, cap: 8 }), verdict()].map((text) => judged(text, profile))).toEqual([
    'fail pci.acs',
    'fail gpu.pcie-width',
    'error saved.unjudged',
  ]);
});

test.each([
  ['two-streams', { streams: 2, receivedBitsPerSecond: 2e9, retransmits: 0 }],
  ['bidir', { streams: 1, receivedBitsPerSecond: 999e6 }],
  ['udp', { protocol: 'UDP', lostPercent: 0 }],
  ['server', { receivedBitsPerSecond: 2e9 }],
])("iperf3's text of %s", (name, summary) => {
  expect(readSaved(fixture(`iperf3-text/${name}.txt`)).summary).toMatchObject({ ...summary, status: 'ok' });
});

describe('several hosts', () => {
  const heading = (hosts) => `${'-'.repeat(15)}\n${hosts}\n${'-'.repeat(15)}\n`;
  const syslog = (host, code) => `Mar  1 02:00:00 ${host} kernel: ${XID(code)}\n`;

  test.each([
    ['pdsh, with a line each', `a1: ${XID(79)}\nb2: ${XID(48)}\n`, ['a1', 'b2']],
    ['clush -b', `${heading('a[1-3] (3)')}${XID(79)}\n${heading('b2')}${XID(48)}\n`, ['a[1-3]', 'b2']],
    ['a central syslog', syslog('a1', 79) + syslog('b2', 48), ['a1', 'b2']],
    ['srun -l', `0: ${BOOT}\n1: ${BOOT}\n1: ${XID(48)}\n0: ${XID(79)}\n`, ['task 0', 'task 1']],
  ])('are kept apart and named under %s', (_, text, [first, second]) => {
    expect(messagesIn(text).map((message) => message.split(' (')[0])).toEqual([
      `${first}: 0000:1b:00.0 logged Xid 79`,
      `${second}: 0000:1b:00.0 logged Xid 48`,
    ]);
  });

  test('do not pass for one that printed something else', () => {
    const text = `${`a1: ${BOOT}\n`.repeat(9)}b2: dmesg: read kernel buffer: Operation not permitted\n`;
    expect(messagesIn(text)).toEqual([expect.stringMatching(/^b2: only 0 of 1 lines were understood/)]);
  });
});

describe("NCCL's RAS", () => {
  const suspectsIn = (text) => concludeJob(readSaved(text).job).suspects.map(({ rank, pid }) => [rank, pid]);

  test.each([
    ['frozen.txt', 2, 1576],
    ['frozen-json.txt', 2, 1576],
    ['absent.txt', 1, 2297],
    ['absent-json.txt', 1, 2297],
  ])('%s names its rank', (name, rank, pid) => {
    expect(suspectsIn(fixture(`nccl-ras/${name}`))).toEqual([[rank, pid]]);
  });

  test('a rank that is behind only because it waits in another communicator is not named', () => {
    const communicator = (hash, counts) => ({
      hash,
      size: counts.length,
      ranks: counts.map(([pid, AllReduce], rank) => ({
        rank,
        host: '10.0.0.1',
        pid,
        collective_counts: { AllReduce },
      })),
    });
    const communicators = [
      communicator('all', [
        [10, 1],
        [11, 1],
        [12, 1],
        [13, 1],
      ]),
      communicator('tensor', [
        [12, 5],
        [13, 4],
      ]),
      communicator('data', [
        [10, 8],
        [12, 7],
      ]),
    ];
    expect(suspectsIn(JSON.stringify({ communicators_count: 3, communicators }))).toEqual([[3, 13]]);
  });
});

describe('a pickle', () => {
  test('of plain data is read, in protocols 2 and 4', () => {
    const dump = parsePickle(readFileSync('test/fixtures/formats/flight-recorder/trace_0'));
    expect(dump.pg_config[0]).toEqual({ name: '0', desc: 'default_pg', ranks: '[0, 1, 2, 3]' });
    const ofPython = 'gASVMwAAAAAAAAB9lCiMCV9fcHJvdG9fX5RdlChK/////0c/+AAAAAAAAIoGAAAAAAD/ZYwBdJRLAYWUdS4=';
    expect(Object.entries(parsePickle(Buffer.from(ofPython, 'base64')))).toEqual([
      ['__proto__', [-1, 1.5, -(2 ** 40)]],
      ['t', [1]],
    ]);
  });

  test('that names a function, or is cut off, is refused', () => {
    expect(() => parsePickle(Buffer.from('\x80\x02cbuiltins\nprint\n)R.', 'latin1'))).toThrow('more than plain data');
    expect(() => parsePickle(Buffer.from('\x80\x02X\xff\xff\xff\xff', 'latin1'))).toThrow('cut off');
  });
});

describe('a long file', () => {
  const steps = 'step 1 | loss 2.5 | and so on, and so on, and so on, and so on, and so on, and so on\n'.repeat(30_000);

  test('has the same lines wherever its chunks end', () => {
    const text = 'Zürich\r\n\x1b[31mred\x1b[0m\rbar\r\n\nlast';
    for (const bytes of [Buffer.from(text), Buffer.from(text, 'utf16le')])
      for (const cut of range(bytes.length)) {
        const decode = createLineDecoder(bytes);
        const lines = [bytes.subarray(0, cut), bytes.subarray(cut), undefined].flatMap(decode);
        expect(lines).toEqual(['Zürich', 'red', 'bar', '', 'last']);
      }
  });

  test("has a tool's output found in the middle of a job's", () => {
    expect(judged(`${nccl(BEGUN)}${steps}${XID(79)}\n${steps}`)).toBe('fail kernel.xid, error job.unfinished');
    const names = ['nccl-tests', 'ibstat', 'kernel-log', 'iperf3', 'dcgmi-diag', 'nccl-ras', 'nvidia-smi-nvlink'];
    const texts = [
      SMI,
      lspci(),
      p2p('1.00'),
      nvbandwidth(''),
      dcgm(),
      ...names.map((name) => fixture(fixturesOf(name)[0])),
    ];
    expect(texts.filter((text) => !TOOL_SIGN.test(text))).toEqual([]);
  });

  test('[long] has its kernel events counted across its pieces', () => {
    const drop = ['up', 'down'].map((state) => `[  900.000000] mlx5_core 0000:2c:00.0 eth2: Link ${state}\n`).join('');
    const filler = `${BOOT} ${'x'.repeat(200)}\n`.repeat(10_000);
    const saved = readSaved(drop.repeat(3) + filler + drop.repeat(2));
    expect([saved.summary.lines, labelsOf({ findings: judgeSaved(CATALOGUE, saved, NO_PROFILE) })]).toEqual([
      10_010,
      'fail kernel.link-flaps',
    ]);
  });

  test("[long] keeps the rows of nccl-tests whole among NCCL's lines", () => {
    const whole = fixture('nccl-tests/2-ranks.txt');
    const chatter = nccl('NCCL INFO Ring 00 : 1 -> 0 -> 1, and so on, and so on, and so on').repeat(50_000);
    expect(readSaved(whole.replace(/^#\s+size/m, `${chatter}$&`)).summary).toEqual(readSaved(whole).summary);
  });
});
