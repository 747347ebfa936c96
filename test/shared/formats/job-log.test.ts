import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { range } from '../../../shared/collections.ts';
import { parseJobLog } from '../../../shared/formats/job-log.ts';
import { parseNcclLog } from '../../../shared/formats/nccl-log.ts';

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

test('a job has finished only once its own communicator is closed, though an unused port went down', () => {
  const closed = (ranks) => nccl(0, `NCCL INFO comm 0x1 rank 0 nranks ${ranks} cudaDev 0 - Destroy COMPLETE`);
  const port = nccl(0, 'net_ib.cc:1 NCCL WARN NET/IB : mlx5_9:1 Got async event : port error');
  expect([read(16, closed(8)), read(16, port, closed(16))]).toEqual([
    ['unknown', '', []],
    ['finished', '', []],
  ]);
});

test('harmless warnings do not crowd out an error', () => {
  const harmless = range(50).map((index) => nccl(0, `a.cc:1 NCCL WARN harmless ${index}`));
  expect(parseNcclLog([...harmless, lost(0, 1)].join('\n')).warnings.at(-1)).toContain('status=12');
});
