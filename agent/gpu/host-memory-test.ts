import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { parseCpuList } from '../../shared/cpu-list.ts';
import type { MemoryRate } from '../../shared/facts/host-memory.ts';
import { roundTo } from '../../shared/stats.ts';
import { MiB } from '../../shared/units.ts';
import { allowedCpus, bindToCpus } from './linux.ts';
import { LINE_BYTES, TRIAD_MODULE } from './triad.ts';

// STREAM's triad, with a thread on each CPU of one NUMA node.

/** More cannot draw more from the memory, and each costs some of its own. */
const MAX_THREADS = 72;
/** Of the three arrays together: several times the largest cache that so many cores come with. */
const BYTES_A_THREAD = 96 * MiB;
const LEAST_BYTES = 1536 * MiB;
const PASSES = 20;

/** A pass begins when the turn rises. Calls are short, since code is optimised only between them. */
const THREAD = `
  const { workerData: { code, arrayBytes, control }, parentPort } = require('node:worker_threads');
  // Arrays that began at the same place in a page would evict each other from the cache.
  const apart = arrayBytes + ${17 * LINE_BYTES};
  const memory = new WebAssembly.Memory({ initial: Math.ceil((3 * apart) / 65536) });
  new Float64Array(memory.buffer).fill(1);
  const { triad } = new WebAssembly.Instance(new WebAssembly.Module(code), { host: { memory } }).exports;
  parentPort.postMessage(null);
  for (let pass = 0; pass < ${PASSES}; pass++) {
    Atomics.wait(control, 0, pass);
    for (let at = 0; at < arrayBytes; at += ${MiB}) triad(at, apart + at, 2 * apart + at, at + ${MiB});
    if (Atomics.sub(control, 1, 1) === 1) Atomics.notify(control, 1);
  }`;

/** The best pass, counting three words an element, as STREAM does. Null where this process may use none of the CPUs. */
export async function testHostMemory(cpuList: string): Promise<MemoryRate | null> {
  const allowed = new Set(allowedCpus());
  const cpus = parseCpuList(cpuList)
    .filter((cpu) => allowed.has(cpu))
    .slice(0, MAX_THREADS);
  if (cpus.length === 0) return null;
  const arrayBytes = MiB * Math.floor(Math.max(BYTES_A_THREAD, LEAST_BYTES / cpus.length) / 3 / MiB);
  // The turn, and the threads that are still at work in it.
  const control = new Int32Array(new SharedArrayBuffer(8));
  const threads = cpus.map((cpu) => {
    bindToCpus(String(cpu));
    return new Worker(THREAD, { eval: true, workerData: { code: TRIAD_MODULE, arrayBytes, control } });
  });
  bindToCpus([...allowed].join());
  await Promise.all(threads.map((thread) => once(thread, 'message')));

  let bestMs = Infinity;
  for (let pass = 1; pass <= PASSES; pass++) {
    Atomics.store(control, 1, cpus.length);
    const startMs = performance.now();
    Atomics.store(control, 0, pass);
    Atomics.notify(control, 0);
    for (let left = cpus.length; left > 0; left = Atomics.load(control, 1)) Atomics.wait(control, 1, left);
    bestMs = Math.min(bestMs, performance.now() - startMs);
  }
  await Promise.all(threads.map((thread) => thread.terminate()));
  return { GBps: roundTo((3 * arrayBytes * cpus.length) / bestMs / 1e6, 1), threads: cpus.length };
}
