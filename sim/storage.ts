import type { Command, CommandResult } from '../agent/host/host.ts';
import { MiB } from '../shared/units.ts';
import type { Machine } from './machine.ts';
import type { RailModel } from './rail-model.ts';
import type { Scenario } from './scenario.ts';

/** A parallel file system, behind two 100 Gb/s ports of each node. */
const CLIENT = { read: 20e9, write: 12e9, operations: 400_000, p99Ns: 350_000 };
const SERVERS = { read: 250e9, write: 125e9 };
const FREE_KIB = 2 ** 40;
const BAD_DATA = 84;

/** The file system that all nodes mount, as the commands of a storage test see it. */
export function createSimStorage({ faults }: Scenario, { jitter }: RailModel) {
  const ofServers = faults.find((fault) => fault.kind === 'slow-file-system');
  const folders = new Set<string>();
  /** The most since there was last none, because a simulated test ends before the one beside it has begun. */
  let writers = 0;
  const runs = new Map<string, number>();

  function fio(machine: Machine, args: readonly string[]): CommandResult {
    const option = (name: string) => args.find((arg) => arg.startsWith(`--${name}=`))?.split('=')[1];
    const [jobs, seconds] = [Number(option('numjobs') ?? 1), Number(option('runtime') ?? 1)];
    const way = option('rw')?.endsWith('write') ? 'write' : 'read';
    runs.set(machine.name, (runs.get(machine.name) ?? 0) + 1);
    const factor =
      (machine.fault('slow-storage')?.factor ?? 1) * jitter(runs.get(machine.name) ?? 0, machine.number, 9);
    const isSmall = option('bs') === '4k';
    const bytesPerSecond = isSmall
      ? 4096 * CLIENT.operations * factor
      : Math.min(CLIENT[way] * factor, (SERVERS[way] * (ofServers?.factor ?? 1)) / writers);
    const bytes = Math.round((bytesPerSecond * seconds) / jobs);
    const done = {
      io_bytes: bytes,
      total_ios: Math.round(bytes / (isSmall ? 4096 : MiB)),
      runtime: 1000 * seconds,
      clat_ns: { percentile: { '99.000000': Math.round(CLIENT.p99Ns / factor) } },
    };
    const error = option('verify') && machine.fault('corrupting-storage') ? BAD_DATA : 0;
    const stdout = JSON.stringify({ jobs: Array(jobs).fill({ error, read: done, write: done }) });
    const stderr = error ? 'crc32c: verify failed at file test.0.0 offset 1048576, length 1048576\n' : '';
    return { value: { exitCode: Number(error > 0), stdout, stderr } };
  }

  /** Null for any other command. */
  return (machine: Machine, { program, args }: Command): CommandResult | null => {
    const printing = (stdout: string) => ({ value: { exitCode: 0, stdout, stderr: '' } });
    const path = args.at(-1) ?? '';
    if (program === 'fio') return path === '--version' ? printing('fio-3.36\n') : fio(machine, args);
    if (program === 'df')
      return printing(`10.0.0.1@o2ib:/fs lustre ${2 * FREE_KIB} ${FREE_KIB} ${FREE_KIB} 50% ${path}\n`);
    if (program === 'mkdir') folders.add(path);
    else if (program === 'rm') folders.delete(path);
    else return null;
    writers = folders.size > 0 ? Math.max(writers, folders.size) : 0;
    return printing('');
  };
}
