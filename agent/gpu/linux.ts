import { range } from '../../shared/collections.ts';
import { parseCpuList } from '../../shared/cpu-list.ts';
import { loadLibrary } from './native.ts';

const PR_SET_PDEATHSIG = 1;
const SIGKILL = 9;
const libc = loadLibrary('libc.so.6', 'The GPU worker needs glibc.');

/** Has the kernel kill this process when the agent dies, even while it is stopped or deep inside NCCL. */
export function dieWithAgent(agentPid: number): void {
  libc.func('int prctl(int, ulong, ulong, ulong, ulong)')(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
  if (process.ppid !== agentPid) process.exit(1);
}

/** Threads started later inherit the binding, and host memory comes from the NUMA node that first touches it. */
export function bindToCpus(cpuList: string): void {
  const cpus = parseCpuList(cpuList);
  if (cpus.length === 0) return;
  const mask = Buffer.alloc(1024);
  for (const cpu of cpus) mask[cpu >> 3] = (mask[cpu >> 3] ?? 0) | (1 << (cpu & 7));
  // A cpuset may forbid these CPUs; the worker then runs where it is allowed to.
  libc.func('int sched_setaffinity(int, size_t, void*)')(0, mask.length, mask);
}

export function allowedCpus(): number[] {
  const mask = Buffer.alloc(1024);
  libc.func('int sched_getaffinity(int, size_t, void*)')(0, mask.length, mask);
  return range(8 * mask.length).filter((cpu) => (mask[cpu >> 3] ?? 0) & (1 << (cpu & 7)));
}
