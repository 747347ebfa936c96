// npm run bench -- memory [PATH/stream]. The host's memory bandwidth on NUMA node 0, by turns with a build of STREAM
// that has OpenMP, and arrays of 64 million elements or more.

import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { createRealHost } from '../../agent/host/real-host.ts';
import { range } from '../../shared/collections.ts';
import { median } from '../../shared/stats.ts';

const REPEATS = 5;
const MAX_DIFFERENCE = 0.1;
const [stream] = process.argv.slice(2);
const cpuList = readFileSync('/sys/devices/system/node/node0/cpulist', 'utf8').trim();
const worker = createRealHost({ root: '/' }).startWorker({});

const [ours, theirs] = [[], []];
for (const _ of range(REPEATS)) {
  const startMs = performance.now();
  const { GBps, threads } = JSON.parse(
    (await worker.request({ type: 'host-memory', cpuList }, { deadlineMs: 60_000 })).text,
  );
  console.log(`gpugate: ${GBps} GB/s on ${threads} threads, in ${((performance.now() - startMs) / 1000).toFixed(1)} s`);
  ours.push(GBps);
  if (!stream) continue;
  const env = { ...process.env, OMP_NUM_THREADS: String(threads), OMP_PROC_BIND: 'true' };
  const output = execFileSync('taskset', ['-c', cpuList, stream], { env }).toString();
  theirs.push(Number(/^Triad: +([\d.]+)/m.exec(output)[1]) / 1000);
  console.log(`STREAM: ${theirs.at(-1).toFixed(1)} GB/s`);
}
await worker.kill();
if (stream) {
  const ratio = median(ours) / median(theirs);
  console.log(`Medians: ${median(ours)} and ${median(theirs).toFixed(1)} GB/s; ratio ${ratio.toFixed(3)}`);
  process.exitCode = Number(Math.abs(ratio - 1) > MAX_DIFFERENCE);
}
