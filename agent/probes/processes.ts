import { isPresent, unique } from '../../shared/collections.ts';
import type { Processes } from '../../shared/facts/host.ts';
import { probeGpus } from './gpus.ts';
import type { Probe, Reader } from './probe.ts';
import type { ProcessEntry } from './process-table.ts';

const CAP_IPC_LOCK = 1n << 14n;
const MAX_ANCESTORS = 64;
const SLURM_CONFIGS = ['/etc/slurm/slurm.conf', '/etc/slurm-llnl/slurm.conf', '/run/slurm/conf/slurm.conf'];

export const probeProcesses: Probe<'processes'> = async (reader) => {
  const [table, services, agentBytes, status] = await Promise.all([
    reader.processTable(),
    readServices(reader),
    readMemlock(reader, 'self'),
    reader.text('/proc/self/status'),
  ]);
  const capabilities = BigInt(`0x${/^CapEff:\s+([0-9a-f]+)$/m.exec(status ?? '')?.[1] ?? 0}`);
  const slurmd = table?.find(({ program }) => program === 'slurmd');
  const gpus = (await reader.resultOf(probeGpus)).value?.gpus ?? [];
  const gpuPids = unique(gpus.flatMap(({ processes }) => processes?.map(({ pid }) => pid) ?? []).filter(isPresent));
  return {
    value: {
      services,
      programs: unique(table?.map(({ program }) => program) ?? []).sort(),
      ...((await areOthersHidden(reader, table ?? [])) && { areOthersHidden: true }),
      agentMemlock: { bytes: agentBytes, exempt: (capabilities & CAP_IPC_LOCK) !== 0n },
      slurmdMemlock: slurmd
        ? { bytes: await readMemlock(reader, slurmd.pid), propagatesFromSubmitter: await readPropagation(reader) }
        : null,
      gpuUsers: await Promise.all(
        gpuPids.map(async (pid) => ({ pid: Math.trunc(pid), owner: await ownerOf(reader, table ?? [], pid) })),
      ),
    },
  };
};

/** Only the machine's own list has the kernel's threads, or its init. */
async function areOthersHidden({ host }: Reader, table: ProcessEntry[]): Promise<boolean> {
  if (table.length === 0 || table.some(({ pid, program }) => pid === 1 && /^(?:systemd|init)$/.test(program)))
    return false;
  return !(await host.files.read('/proc/2/stat')).value?.includes('(kthreadd)');
}

async function readServices(reader: Reader): Promise<string[] | null> {
  const { value } = await reader.run([
    'systemctl',
    'list-units',
    '--type=service',
    '--state=active',
    '--plain',
    '--no-legend',
  ]);
  return value?.exitCode === 0 ? [...value.stdout.matchAll(/^ *(\S+)\.service /gm)].map(([, name = '']) => name) : null;
}

async function readMemlock(reader: Reader, pid: number | 'self'): Promise<Processes['agentMemlock']['bytes']> {
  const soft = /^Max locked memory +(\d+|unlimited)/m.exec((await reader.text(`/proc/${pid}/limits`)) ?? '')?.[1];
  return soft === undefined ? null : soft === 'unlimited' ? soft : Number(soft);
}

/** By default Slurm gives a job the limits of the shell that submitted it, not those of slurmd. */
async function readPropagation(reader: Reader): Promise<boolean | null> {
  const configs = await Promise.all(SLURM_CONFIGS.map((path) => reader.host.files.read(path)));
  const config = configs.find(({ value }) => value)?.value?.toString();
  if (config === undefined) return null;
  const [line = '', except, limits = 'ALL'] = /^[ \t]*PropagateResourceLimits(Except)?=(\S+)/im.exec(config) ?? [];
  reader.keep(`slurm.conf: ${line}\n`);
  return /\b(ALL|MEMLOCK)\b/i.test(limits) === (except === undefined);
}

async function ownerOf(
  reader: Reader,
  table: ProcessEntry[],
  pid: number,
): Promise<Processes['gpuUsers'][number]['owner']> {
  const byPid = (wanted?: number) => table.find((entry) => entry.pid === wanted);
  if (!byPid(pid)) return 'unknown';
  for (let entry = byPid(pid), depth = 0; entry && depth < MAX_ANCESTORS; entry = byPid(entry.parentPid), depth++) {
    if (entry.program === 'slurmstepd') return 'slurm';
  }
  const cgroup = (await reader.text(`/proc/${pid}/cgroup`)) ?? '';
  if (/\/job_\d+/.test(cgroup)) return 'slurm';
  if (/kubepods|docker[-/]|libpod|nerdctl/.test(cgroup)) return 'container';
  // Read apart from the raw output, since a command line may hold secrets.
  if ((await reader.host.files.read(`/proc/${pid}/cmdline`)).value?.includes('gpu-worker.js')) return 'gpugate';
  return /system\.slice\/(?!slurm|ssh)[^/\n]+\.service/.test(cgroup) ? 'service' : null;
}
