import { z } from 'zod';
import { AgentError } from '../../shared/agent-api.ts';
import { untilAborted, within } from '../../shared/clock.ts';
import { sealFact } from '../../shared/facts/envelope.ts';
import type { Observed } from '../../shared/facts/index.ts';
import { type PhaseResult, STORAGE_PHASES, type Storage, type StoragePhase } from '../../shared/facts/storage.ts';
import { type FioReport, parseFio } from '../../shared/formats/fio.ts';
import type { StorageSpec } from '../../shared/gen/gpugate/v1/peer.ts';
import { oneLine } from '../../shared/text.ts';
import { MiB } from '../../shared/units.ts';
import { transcriptOf, unparsed } from '../probes/probe.ts';
import { beating, type PeerContext, type Prepared, readyToRun, validated } from './peer.ts';
import { folderIn } from './storage-folder.ts';

const specSchema = z.object({
  name: z.string(),
  sizeBytes: z.int().positive(),
  jobs: z.int().min(1).max(256),
  seconds: z.int().min(1).max(600),
  phases: z.array(z.enum(STORAGE_PHASES)).refine(([first]) => first === 'write', 'it must write first'),
  writers: z.int().min(1),
});

const PHASES: Record<StoragePhase, { direction: 'read' | 'write'; args: string[] }> = {
  write: { direction: 'write', args: ['--rw=write', '--bs=1M', '--iodepth=32', '--end_fsync=1'] },
  read: { direction: 'read', args: ['--rw=read', '--bs=1M', '--iodepth=32'] },
  writeIops: { direction: 'write', args: ['--rw=randwrite', '--bs=4k', '--iodepth=32', '--end_fsync=1'] },
  readIops: { direction: 'read', args: ['--rw=randread', '--bs=4k', '--iodepth=32'] },
  latency: { direction: 'read', args: ['--rw=randread', '--bs=4k', '--iodepth=1'] },
  verify: {
    direction: 'read',
    args: ['--rw=write', '--bs=1M', '--iodepth=8', '--verify=crc32c', '--verify_fatal=1', '--verify_state_save=0'],
  },
};

const ERRNO = { inputOutput: 5, invalid: 22, badData: 84 };
/** A job that arrives waits no longer for the folder to go. Its removal goes on. */
const REMOVAL_WAIT_MS = 2000;
const CANCELLED = { error: { cause: 'failed', message: 'cancelled' } } as const;
const NO_FIO = 'fio was not found: install the package fio, version 3 or later';

export async function prepareStorage(wireSpec: StorageSpec, context: PeerContext): Promise<Prepared> {
  const { name, sizeBytes, jobs, seconds, phases, writers } = validated(specSchema, wireSpec);
  const { host, config, signal } = context;
  const parent = Object.hasOwn(config.storage, name) && config.storage[name];
  if (!parent) throw new AgentError('invalid', `the agent's config names no storage folder ${oneLine(name, 40)}`);
  const folder = folderIn(host, parent, context.name);
  const unlessCancelled = <T>(work: Promise<Observed<T>>) => untilAborted<Observed<T>>(work, signal, () => CANCELLED);
  let raw = '';
  let lastFio: Promise<unknown> = Promise.resolve();

  async function fio(direction: 'read' | 'write', own: string[]): Promise<Observed<FioReport & { said: string }>> {
    // Without --thread its jobs leave the process group, and would outlive it. A colon would part two folders.
    const args = ['--name=test', '--thread', '--output-format=json', '--ioengine=libaio', ...own];
    args.push(`--directory=${folder.path.replaceAll(':', '\\:')}`);
    const deadlineMs = (60 + 4 * seconds) * 1000;
    const running = host.run({ program: 'fio', args, deadlineMs, signal, label: `fio in ${parent}` });
    lastFio = running;
    const result = await unlessCancelled(running);
    raw += transcriptOf(['fio', ...args], result);
    if (result.error)
      return { error: { ...result.error, ...(result.error.cause === 'missing' && { message: NO_FIO }) } };
    const { stdout, stderr, exitCode } = result.value;
    const report = parseFio(stdout, direction);
    const said = oneLine(`${stderr} ${stdout.split('{', 1)[0]}`, 300);
    return report && (exitCode === 0 || report.errno) ? { value: { ...report, said } } : unparsed('fio', result.value);
  }

  async function end(observed: Observed<Storage>) {
    signal.removeEventListener('abort', folder.remove);
    // NFS and FUSE keep a folder for as long as a file in it is open.
    const removal = lastFio.then(folder.remove).then(() => {});
    await untilAborted(removal, signal, () => {});
    await within(host.clock, REMOVAL_WAIT_MS, removal, () => {});
    return sealFact('storage', observed, raw);
  }

  const created = await unlessCancelled(folder.create(sizeBytes, writers));
  if (created.error) return { failure: await end(created) };
  const trial = await fio('write', ['--rw=write', '--bs=1M', '--size=1M', '--direct=1', '--unlink=1']);
  if (trial.error) return { failure: await end(trial) };
  const isDirect = trial.value.errno !== ERRNO.invalid;
  // For a peer that is never run.
  signal.addEventListener('abort', folder.remove);

  const place = { path: parent, fileSystem: created.value, isDirect };
  async function measure(): Promise<Observed<Storage>> {
    const results: PhaseResult[] = [];
    let fileMiB = Math.max(1, Math.floor(sizeBytes / jobs / MiB));
    for (const phase of phases) {
      const startMs = host.clock.monotonicMs();
      const { value, error } = await fio(PHASES[phase].direction, [
        ...PHASES[phase].args,
        `--direct=${Number(isDirect)}`,
        `--numjobs=${phase === 'latency' ? 1 : jobs}`,
        `--size=${fileMiB}M`,
        ...(phase === 'verify' ? [] : ['--time_based', `--runtime=${seconds}`]),
      ]);
      if (error) return { error };
      const { errno, said, leastBytesOfAJob, ...totals } = value;
      if (errno === ERRNO.badData || errno === ERRNO.inputOutput) {
        const kind = errno === ERRNO.badData ? 'wrong-data' : 'error';
        return { value: { ...place, phases: results, fault: { kind, message: said } } };
      }
      if (errno !== 0) return { error: { cause: 'failed', message: `fio could not use ${parent}: ${said}` } };
      // The rest of a file was only reserved, and would read as zeros with no I/O at all.
      if (phase === 'write') fileMiB = Math.max(1, Math.min(fileMiB, Math.floor(leastBytesOfAJob / MiB)));
      const tookSeconds = Math.max(totals.seconds, (host.clock.monotonicMs() - startMs) / 1000);
      results.push({ phase, ...totals, endSeconds: (results.at(-1)?.endSeconds ?? 0) + tookSeconds });
    }
    return { value: { ...place, phases: results, fault: null } };
  }

  return readyToRun((_rendezvous, deadlineMs, onProgress) => {
    signal.removeEventListener('abort', folder.remove);
    return beating(context, deadlineMs, onProgress, measure().then(end));
  });
}
