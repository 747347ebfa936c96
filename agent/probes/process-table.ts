import type { HostFiles } from '../host/host.ts';

const KERNEL_THREAD = 0x0020_0000;
const TICKS_PER_SECOND = 100;

export interface ProcessEntry {
  pid: number;
  parentPid: number;
  program: string;
  /** R, S, D and so on. */
  state: string;
  startedAtUptimeSeconds: number;
}

/** The living processes, without the kernel's own threads. Null where /proc lists none. */
export async function readProcessTable(files: HostFiles): Promise<ProcessEntry[] | null> {
  const pids = ((await files.list('/proc')).value ?? []).filter((name) => /^\d+$/.test(name));
  const stats = await Promise.all(pids.map((pid) => files.read(`/proc/${pid}/stat`)));
  const entries = stats.flatMap(({ value }) => {
    const [, pid, program = '', rest = ''] = /^(\d+) \((.*)\) (.*)/s.exec(value?.toString() ?? '') ?? [];
    const fields = rest.split(' ');
    const [state = '', parentPid] = fields;
    if (!pid || state === 'Z' || Number(fields[6]) & KERNEL_THREAD) return [];
    return {
      pid: Number(pid),
      parentPid: Number(parentPid),
      program,
      state,
      startedAtUptimeSeconds: Number(fields[19]) / TICKS_PER_SECOND,
    };
  });
  return entries.length > 0 ? entries : null;
}
