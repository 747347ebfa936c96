import { describe, expect, it } from 'vitest';
import { cleanText } from '../../../shared/formats/clean.ts';
import { parseNcclTests } from '../../../shared/formats/nccl-tests.ts';
import { fixture } from './formats.ts';

const runsOf = (text: string) => parseNcclTests(cleanText(text))?.runs ?? [];
const ONE = fixture('nccl-tests/1-rank.txt');
const TWO = fixture('nccl-tests/2-ranks.txt');

const NEW = 'redop root time algbw busbw #wrong time algbw busbw #wrong';
const table = (columns: string, row: string) =>
  [
    '# nThread 1 nGpus 4 minBytes 4096 maxBytes 4096 step: 2(factor) warmup iters: 5 iters: 20 validation: 1',
    ...[0, 1, 2, 3].map((rank) => `#  Rank ${rank} Pid 9 on 7f3a device ${rank} [0x1${rank}] NVIDIA H800`),
    `# size count type ${columns}`,
    row,
    '# Out of bounds values : 0 OK\n',
  ].join('\n');

describe('a run', () => {
  it('has its header, rows and footer', () => {
    const [run] = runsOf(TWO);
    expect(run).toMatchObject({
      collective: 'all_reduce',
      version: '2.19.6',
      ncclVersion: '2.28.9',
      ranks: 2,
      hosts: ['vm'],
    });
    expect(run).toMatchObject({
      validation: true,
      outOfBounds: 0,
      averageBusbwGBps: 0.560954,
      status: 'ok',
      ranAlone: false,
    });
    expect(run?.rows.at(-1)).toMatchObject({
      sizeBytes: 2 ** 26,
      inPlace: { timeUs: 36296.5, busbwGBps: 1.85, wrong: 0 },
    });
    expect(runsOf(ONE)[0]?.rows.at(-1)?.inPlace.algbwGBps).toBe(2e6);
  });

  it.each([
    ['an NCCL failure', fixture('nccl-tests/bad-ifname.txt')],
    ['too few GPUs', fixture('nccl-tests/too-few-gpus.txt')],
    ['a failed footer', TWO.replace(': 0 OK', ': 3 FAILED')],
    ['wrong data under a good footer', TWO.replace('1.85       0', '1.85   2e+06')],
    ['a crash', `${TWO.slice(0, 900)}\nmpirun noticed that process rank 1 exited on signal 9 (Killed).`],
  ])('has failed after %s', (_why, text) => {
    expect(runsOf(text).map((run) => run.status)).toEqual(['failed']);
  });

  it('is truncated wherever it is cut before the footer, and the next run is its own', () => {
    for (let at = 40; at < TWO.indexOf('0 OK'); at += 7) expect(runsOf(TWO.slice(0, at))[0]?.status).toBe('truncated');
    const cut = TWO.slice(0, TWO.indexOf('1.83'));
    expect(runsOf(`${cut}\n${TWO}`).map((run) => [run.status, run.rows.length])).toEqual([
      ['truncated', 4],
      ['ok', 5],
    ]);
  });

  it('is read without its header', () => {
    expect(runsOf(TWO.slice(TWO.indexOf('        1024  ')))).toMatchObject([
      { ranks: 0, rows: { length: 5 }, status: 'ok' },
    ]);
  });
});

describe('a row', () => {
  it("keeps the old layout's error apart from a count", () => {
    const [run] = runsOf(
      table('redop time algbw busbw error time algbw busbw error', '4096 1024 float sum 1 4 6 2e-07 1 4 6 2e-07'),
    );
    expect(run).toMatchObject({ status: 'ok', rows: [{ inPlace: { wrong: null, maxError: 2e-7 } }] });
  });

  it('may have per-iteration columns and a timestamp', () => {
    const half = 'time algbw busbw #wrong i_min i_max i_p99 i_cv%';
    const row = '4096 1024 float sum -1 1 4 6 0 9 9 9 9 2 2 3 N/A 9 9 9 9 2025-03-03 08:00:00';
    expect(runsOf(table(`redop root ${half} ${half} timestamp`, row))[0]?.rows[0]?.inPlace).toMatchObject({
      busbwGBps: 3,
      wrong: null,
    });
  });

  it('is joined around NCCL messages, even from a host whose name starts with a digit', () => {
    const info = '7f3a:9:9 [0] NCCL INFO AllReduce: 4096 Bytes\n';
    const [run] = runsOf(table(NEW, `  4096 1024 float sum -1${info}${info}  1 4 6 0${info}  2 2 3 0`));
    expect(run?.rows).toMatchObject([{ root: null, outOfPlace: { wrong: 0 }, inPlace: { busbwGBps: 3 } }]);
  });
});

describe('the collective', () => {
  it.each([
    ['all_reduce', '4096 1024 float sum -1 1 40 60 0 1 40 60 0'],
    ['reduce_scatter', '4096 256 float sum -1 1 40 30 0 1 40 30 0'],
    ['all_gather', '4096 256 float none -1 1 40 30 0 1 40 30 0'],
    ['alltoall', '4096 256 float none -1 1 40 30 0 1 40 30 N/A'],
    ['broadcast', '4096 1024 float none 0 1 40 40 0 1 40 40 0'],
    ['reduce', '4096 1024 float sum 0 1 40 40 0 1 40 40 0'],
    ['sendrecv', '4096 1024 float sum -1 1 40 40 0 1 40 40 N/A'],
    [null, '4096 256 float none -1 1 40 30 N/A 1 40 30 N/A'],
  ])('is inferred as %s', (collective, row) => {
    expect(runsOf(table(NEW, row))[0]?.collective).toBe(collective);
  });

  it('is taken from the command, unless the rows disagree', () => {
    const text = table(NEW, '4096 256 float none -1 1 40 30 N/A 1 40 30 N/A');
    expect(runsOf(`me@h:~$ ./build/alltoall_perf -c 0\n${text}`)[0]?.collective).toBe('alltoall');
    expect(runsOf(`me@h:~$ ./build/all_reduce_perf\n${text}`)[0]?.collective).toBeNull();
  });
});

describe('ranks that each ran alone', () => {
  const alone = (text: string) => runsOf(text).map((run) => run.ranAlone);
  const elsewhere = ONE.replace(' vm ', ' vm2 ');

  it.each([0, 3, 12])('are separated when one is %i lines behind the other', (lag) => {
    const [first, second] = [ONE.split('\n'), [...Array<string>(lag).fill(''), ...elsewhere.split('\n')]];
    const runs = runsOf(second.flatMap((line, at) => [first[at] ?? '', line]).join('\n'));
    expect(runs.map((run) => [run.ranAlone, run.hosts, run.rows.length, run.status, run.collective])).toEqual([
      [true, ['vm'], 6, 'ok', 'all_reduce'],
      [true, ['vm2'], 6, 'ok', 'all_reduce'],
    ]);
  });

  it('are found one after the other', () => {
    expect(alone(ONE + elsewhere)).toEqual([true, true]);
    expect(alone(ONE + ONE.replace('1091', '1092'))).toEqual([true, true]);
  });

  it('are not deliberate repeats', () => {
    expect(alone(ONE + ONE.replace('1091', '1140'))).toEqual([false, false]);
    expect(alone(ONE + ONE.replaceAll('all_reduce', 'broadcast'))).toEqual([false, false]);
    expect(alone(`$ ./all_reduce_perf\n${ONE}$ ./all_reduce_perf\n${ONE}`)).toEqual([false, false]);
    expect(alone(TWO + TWO)).toEqual([false, false]);
  });

  it('cannot be told from a test of each node in turn, without the command', () => {
    const node = table(NEW, '4096 1024 float sum -1 1 40 60 0 1 40 60 0');
    const both = node + node.replaceAll('7f3a', 'other');
    expect(alone(both)).toEqual([null, null]);
    expect(alone(`$ mpirun -np 2 all_reduce_perf -g 4\n${both}`)).toEqual([true, true]);
  });
});
