import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { range } from '../../../shared/collections.ts';
import { concludeJob } from '../../../shared/formats/job-suspects.ts';
import { parseNcclLog } from '../../../shared/formats/nccl-log.ts';
import { readSaved } from '../../../shared/formats/saved.ts';

const parseJobLog = (lines) => concludeJob(readSaved(lines.join('\n')).job);
const hostOf = (rank) => `gpu${rank >> 3}`;
const nccl = (rank, text) => `${hostOf(rank)}:${100 + rank}:7 [${rank % 8}] ${text}`;
/** Each rank also has a smaller communicator, in which its rank is another. */
const start = (count) =>
  range(count).flatMap((rank) => [
    nccl(rank, `NCCL INFO NET/IB : Using [0]mlx5_0:1/IB ; OOB eth0:192.0.2.${rank >> 3}<0>`),
    nccl(rank, `NCCL INFO comm 0x2 rank ${rank % 8} nranks 8 cudaDev 0 - Init COMPLETE`),
    nccl(rank, `NCCL INFO comm 0x1 rank ${rank} nranks ${count} cudaDev 0 - Init COMPLETE`),
  ]);
const torch = (rank, text) =>
  `${rank >> 3}: [rank${rank}]:[E101 10:00:00.1 ProcessGroupNCCL.cpp:1] [Rank ${rank % 8}] ${text}`;
const timeout = (rank) => torch(rank, 'Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)');
const idle = (rank) => torch(rank, 'Last enqueued NCCL work: 8, last completed NCCL work: 8.');
const lost = (rank, node) =>
  nccl(rank, `net_ib.cc:1 NCCL WARN NET/IB: Got completion from peer 192.0.2.${node}<1> with status=12 opcode=0`);
const raised = (rank, text) => [
  `[rank${rank}]: Traceback (most recent call last):`,
  `[rank${rank}]:   File "a.py", line 1`,
  `[rank${rank}]: ${text}`,
];
const but = (count, ...left) => range(count).filter((rank) => !left.includes(rank));

function read(count, ...lines) {
  const { outcome, suspects, errors } = parseJobLog([...start(count), ...lines.flat()]);
  return [outcome, errors.map(({ id }) => id).join(), suspects.map(({ rank, host }) => `${rank} ${host}`)];
}

describe('a job that hung', () => {
  test('is put down to the one silent rank of 512', () => {
    expect(read(512, but(512, 301).map(timeout))).toEqual(['hung', 'timeout', ['301 gpu37']]);
  });

  test('or to one that never entered the collective', () => {
    expect(read(64, but(64, 20).map(timeout), idle(20))).toEqual(['hung', 'timeout', ['20 gpu2']]);
  });

  test('but not to one that was idle only in another process group', () => {
    expect(read(64, idle(20), range(64).map(timeout))).toEqual(['hung', 'timeout', []]);
  });

  test.each([20, 23])('or to rank %i, for which a tensor group and a data group wait while all look idle', (guilty) => {
    const waits = (rank, group, place) =>
      `[rank${rank}]:[E101 ProcessGroupNCCL.cpp:1] [PG ID 2 PG GUID ${group}(tp) Rank ${place}] PG status: last enqueued work: 9, last completed work: 8`;
    const tensor = range(8).flatMap((place) => (16 + place === guilty ? [] : waits(16 + place, 'tp2', place)));
    const data = but(64, ...range(8).map((at) => 16 + at)).map((rank) => waits(rank, `dp${rank % 8}`, rank >> 3));
    expect(read(64, timeout(16), tensor, data, range(64).map(idle))).toEqual(['hung', 'timeout', [`${guilty} gpu2`]]);
  });

  test("and its hosts are known from pdsh's labels, with no line of NCCL's", () => {
    const labelled = (line, rank) => line.replace(/^\d+/, `node-${rank}`);
    const lines = [timeout(0), idle(1), timeout(2)].map(labelled);
    expect(parseJobLog(lines).suspects).toMatchObject([{ rank: 1, host: 'node-1' }]);
  });

  test('and to nobody where few ranks spoke', () => {
    expect(read(16, timeout(3), timeout(4))).toEqual(['hung', 'timeout', []]);
  });
});

describe('a job that died', () => {
  test('of its own exception blames neither the fabric nor those who noticed', () => {
    const noticed = raised(1, 'torch.distributed.DistBackendError: NCCL error');
    expect(read(32, noticed, lost(0, 2), lost(8, 2), raised(17, 'ValueError: bad batch'))).toEqual([
      'died',
      'exception',
      ['17 gpu2'],
    ]);
  });

  test('on every rank alike names none', () => {
    expect(read(16, ...range(16).map((rank) => raised(rank, 'ImportError: no flash_attn')))).toEqual([
      'died',
      'exception',
      [],
    ]);
  });

  test("of a GPU's memory names that rank, whatever came before", () => {
    const ecc = raised(9, 'RuntimeError: CUDA error: uncorrectable ECC error encountered');
    expect(read(16, timeout(0), ecc)).toEqual(['died', 'ecc', ['9 gpu1']]);
  });

  test('of the fabric names the node that others lost, and neither end of one complaint', () => {
    expect(read(32, lost(0, 2), lost(24, 2), lost(16, 0))).toEqual(['died', 'retries', ['null gpu2']]);
    expect(read(32, lost(0, 2), lost(16, 0))).toEqual(['died', 'retries', []]);
  });

  test('of a rank that was killed blames that rank, and not the path on which another lost it', () => {
    const lines = readFileSync('test/fixtures/formats/job-log/rank-killed.log', 'utf8').split('\n');
    expect(parseJobLog(lines)).toMatchObject({
      errors: [{ id: 'vanished' }],
      suspects: [{ rank: 3, host: 'n4', gpu: '0000:00:06.0' }],
    });
  });

  test('of the fabric does not blame the ranks that a launcher ended beside the first to notice', () => {
    expect(read(32, lost(0, 2), but(32, 1, 2, 3).map(timeout))).toEqual(['died', 'retries', []]);
  });

  test("when its port went down is so in real NCCL's log", () => {
    const lines = readFileSync('test/fixtures/formats/other/nccl-info-ib-port-down.log', 'utf8').split('\n');
    expect(parseJobLog(lines)).toMatchObject({
      outcome: 'died',
      errors: [{ id: 'portDown' }],
      suspects: [{ host: 'n3' }],
    });
  });

  test.each([
    ['slurmstepd: error: Detected 1 oom_kill event in StepId=7.0', 'hostMemory'],
    ['srun: error: gpu1: task 1: Killed', 'signal'],
    ['slurmstepd: error: *** JOB 7 ON gpu0 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***', 'ended'],
  ])('by Slurm is told: %s', (line, id) => {
    expect(read(16, line).slice(0, 2)).toEqual(['died', id]);
  });
});

test('a job has finished only once most ranks have closed its own communicator, though an unused port went down', () => {
  const closed = (ranks, count = 16) =>
    range(count).map((rank) =>
      nccl(rank, `NCCL INFO comm 0x1 rank ${rank} nranks ${ranks} cudaDev 0 - Destroy COMPLETE`),
    );
  const port = nccl(0, 'net_ib.cc:1 NCCL WARN NET/IB : mlx5_9:1 Got async event : port error');
  expect([read(16, closed(8)), read(16, closed(16, 1)), read(16, port, closed(16))]).toEqual([
    ['unknown', '', []],
    ['unknown', '', []],
    ['finished', '', []],
  ]);
});

test('harmless warnings do not crowd out an error', () => {
  const harmless = range(50).map((index) => nccl(0, `a.cc:1 NCCL WARN harmless ${index}`));
  expect(parseNcclLog([...harmless, lost(0, 1)].join('\n')).warnings.at(-1)).toContain('status=12');
});
