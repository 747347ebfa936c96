// npm run bench -- inspect [--mib N]. Reads the log of a 4,096-rank job that hung, beside a loop that only counts its lines.

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { appendFileSync, mkdtempSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { range } from '../../shared/collections.ts';
import { MiB } from '../../shared/units.ts';

const [RANKS, GUILTY] = [4096, 2741];
const bytes = Number(process.argv[3] ?? 2048) * MiB;
const dir = mkdtempSync(join(tmpdir(), 'gpugate-inspect-'));
process.once('exit', () => rmSync(dir, { recursive: true }));

const label = (rank: number) => `${String(rank >> 3).padStart(3)}: `;
const nccl = (rank: number, text: string) =>
  `${label(rank)}hall2-compute-gpu${rank >> 3}:${9000 + rank}:${20_000 + rank} [${rank % 8}] NCCL INFO ${text}\n`;
const comm = (rank: number, own: number, size: number, step: string) =>
  nccl(
    rank,
    `ncclCommInitRankConfig comm 0x55d0 rank ${own} nranks ${size} cudaDev 0 busId 1a000 commId 0x3c51 - Init ${step}`,
  );
const torch = (rank: number, text: string) =>
  `${label(rank)}[rank${rank}]:[E301 10:00:00.123456789 ProcessGroupNCCL.cpp:689] ${text}\n`;

const joining = (rank: number, own: number, size: number) =>
  [
    comm(rank, own, size, 'START'),
    nccl(
      rank,
      `NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_1:1/IB [RO]; OOB eth0:10.1.${rank >> 11}.${(rank >> 3) % 256}<0>`,
    ),
    ...range(8).map((ring) => nccl(rank, `Ring 0${ring} : ${own} -> ${own + 1} -> ${own + 2}`)),
    ...range(16).map((at) =>
      nccl(rank, `Channel 0${at}/0 : ${own}[0] -> ${own + 8}[0] [send] via NET/IB/${at % 8}/GDRDMA`),
    ),
    comm(rank, own, size, 'COMPLETE'),
  ].join('');
const stepping = (rank: number, step: number) =>
  `${label(rank)}[2027-03-01 10:00:00] iteration ${step}/ 50000 | elapsed time per iteration (ms): 812.4 | learning rate: 3.0E-04 | lm loss: 2.${rank}E+00 | grad norm: 0.81 |\n`.repeat(
    20,
  );
const hanging = (rank: number) =>
  torch(rank, `[Rank ${rank}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=13, OpType=ALLREDUCE)`) +
  `${label(rank)}frame #1: c10d::ProcessGroupNCCL::watchdogHandler() + 0x80d (0x7f1 in /opt/torch/lib/libtorch_cuda.so)\n`.repeat(
    8,
  );

const log = join(dir, 'job.log');
const write = (linesOf: (rank: number) => string) => appendFileSync(log, range(RANKS).map(linesOf).join(''));
write((rank) => joining(rank, rank, RANKS));
for (let turn = 0; statSync(log).size < bytes; turn++)
  write((rank) => (turn % 2 ? joining(rank, rank % 512, 512) : stepping(rank, turn)));
write((rank) => (rank === GUILTY ? '' : hanging(rank)));
writeFileSync(join(dir, 'blank.log'), `${'\n'.repeat(60 * MiB)}[    0.000000] Linux version 6.8.0\n`);

const USAGE = "data:text/javascript,process.on('exit', () => console.error(JSON.stringify(process.resourceUsage())))";
function measure(name: string, ...args: string[]) {
  const beganAtMs = performance.now();
  const { stdout, stderr } = spawnSync(process.execPath, ['--import', USAGE, ...args], { encoding: 'utf8' });
  const seconds = (performance.now() - beganAtMs) / 1000;
  const { maxRSS, userCPUTime, systemCPUTime } = JSON.parse(stderr.trim().split('\n').at(-1) ?? '');
  const cpuSeconds = (userCPUTime + systemCPUTime) / 1e6;
  console.log(`${name}: ${seconds.toFixed(1)} s, ${cpuSeconds.toFixed(1)} s of CPU, ${Math.round(maxRSS / 1024)} MiB`);
  return { stdout, cpuSeconds };
}

const count = `let n = 0; require('readline').createInterface({ input: require('fs').createReadStream(process.argv[1]) }).on('line', () => n++)`;
const plain = measure('counting lines', '-e', count, log);
const own = measure(
  `inspect, ${Math.round(statSync(log).size / MiB)} MiB`,
  'dist/gpugate.js',
  'inspect',
  '--json',
  log,
);
measure('inspect, 60 MiB of blank lines', 'dist/gpugate.js', 'inspect', join(dir, 'blank.log'));
console.log(`inspect takes ${(own.cpuSeconds / plain.cpuSeconds).toFixed(1)} times the CPU of counting lines`);
assert.deepEqual(
  JSON.parse(own.stdout)[0].summary.suspects.map(({ rank }) => rank),
  [GUILTY],
);
