import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { endingWithUs } from '../../agent/host/reaper.ts';
import { systemClock, untilAborted, within } from '../../shared/clock.ts';
import { codeOf, EnvironmentError, InputError } from '../../shared/errors.ts';
import { compressHostlist, expandHostlist } from '../../shared/hostlist.ts';
import { shellQuoted } from '../../shared/text.ts';

const RELEASE_MS = 10_000;

export interface Launcher {
  nodes: string[];
  /** Those that were asked for and cannot be had, each with why. */
  refused: Map<string, string>;
  /** The command line that runs a command on a node, with our standard input. */
  lineFor(node: string, command: string[]): string[];
  /** What the agents' config must say. */
  config?: object;
  close(): Promise<void>;
}

export interface LaunchRequest {
  named: string[] | null;
  /** For ssh or kubectl, or for the allocation. */
  options: string[];
  /** What Kubernetes is asked for. */
  pods?: { count: number; template: PodTemplate };
  startMs: number;
  signal: AbortSignal;
}

export interface PodTemplate {
  metadata: { labels?: Record<string, string> };
  spec: { containers: [Record<string, unknown>, ...unknown[]]; affinity?: unknown };
}

export async function overSsh({ named, options }: LaunchRequest): Promise<Launcher> {
  if (!named) throw new InputError('--via ssh needs a hostlist');
  return {
    nodes: named,
    refused: new Map(),
    // Nobody can type a password for each of a hundred nodes.
    lineFor: (node, command) => ['ssh', ...options, '-T', '-oBatchMode=yes', node, command.map(shellQuoted).join(' ')],
    close: async () => {},
  };
}

/** A job would wait for these without end. */
async function outOfService(nodes: string[]): Promise<Map<string, string>> {
  const args = ['--noheader', '--Node', `--nodes=${compressHostlist(nodes)}`, '--format=%N %T'];
  const { stdout } = await promisify(execFile)('sinfo', args, { timeout: 30_000 }).catch(() => ({ stdout: '' }));
  const rows = stdout.split('\n').map((row) => row.split(' '));
  return new Map(
    rows.flatMap(([node = '', state = '']) =>
      /^(?:down|drain|fail|inval|future)/.test(state) ? [[node, `Slurm has it ${state}`]] : [],
    ),
  );
}

/** The allocation lasts until its command's input ends, which it does when we do. */
async function allocate(nodes: string[] | null, { options, signal }: LaunchRequest) {
  const own = nodes ? [`--nodelist=${compressHostlist(nodes)}`, `--nodes=${nodes.length}`] : [];
  const hold = 'echo "gpugate-job $SLURM_JOB_ID $SLURM_JOB_NODELIST"; read _';
  const args = ['--job-name=gpugate', '--exclusive', '--no-kill', ...own, ...options, 'sh', '-c', hold];
  const child = endingWithUs(
    () => spawn('salloc', args, { detached: true, stdio: ['pipe', 'pipe', 'inherit'] }),
    RELEASE_MS,
  );
  child.stdin.on('error', () => {});
  const ended = once(child, 'close').then(
    () => 'Slurm gave no allocation',
    (error: unknown) => (codeOf(error) === 'ENOENT' ? 'salloc was not found: is this a Slurm cluster?' : String(error)),
  );
  const granted = new Promise<string[]>((resolve) =>
    createInterface({ input: child.stdout }).on(
      'line',
      (line) => line.startsWith('gpugate-job ') && resolve(line.split(' ')),
    ),
  );
  const answer = await untilAborted(
    Promise.race([granted, ended]),
    signal,
    () => 'stopped before Slurm gave an allocation',
  );
  async function close(): Promise<void> {
    child.stdin.end('\n');
    if (typeof answer === 'string') child.kill();
    await within(systemClock, RELEASE_MS, ended, () => String(child.kill()));
  }
  if (typeof answer !== 'string') return { id: answer[1] ?? '', hostlist: answer[2] ?? '', close };
  await close();
  throw new EnvironmentError(answer);
}

/** A step for each node, since one step for all fails whole if a single node does not start it. */
export async function inSlurm(request: LaunchRequest): Promise<Launcher> {
  const { named, options } = request;
  const { SLURM_JOB_ID: id, SLURM_JOB_NODELIST: hostlist } = process.env;
  const present = id && hostlist ? { id, hostlist, close: async () => {} } : null;
  if (present && options.length > 0)
    throw new InputError(`this is already Slurm's job ${id}, so ${options[0]} has no allocation to go to`);
  if (!present && !named && !options.some((option) => /^(?:-N|--nodes|-w|--nodelist)/.test(option)))
    throw new InputError('outside an allocation, --via slurm needs a hostlist or --nodes');
  const refused = named && !present ? await outOfService(named) : new Map<string, string>();
  const wanted = named?.filter((node) => !refused.has(node)) ?? null;
  if (wanted?.length === 0)
    throw new EnvironmentError(`${compressHostlist(refused.keys())} are all out of service in Slurm`);

  const job = present ?? (await allocate(wanted, request));
  const held = new Set(expandHostlist(job.hostlist));
  const outside = wanted?.filter((node) => !held.has(node)) ?? [];
  if (present && outside.length > 0) throw new InputError(`${compressHostlist(outside)} is not in Slurm's job ${id}`);
  const step = [
    '--nodes=1',
    '--ntasks=1',
    '--ntasks-per-node=1',
    '--overlap',
    '--whole',
    '--cpu-bind=none',
    '--mpi=none',
  ];
  return {
    nodes: wanted ?? [...held],
    refused,
    lineFor: (node, command) => ['srun', `--jobid=${job.id}`, `--nodelist=${node}`, ...step, '--chdir=/', ...command],
    // The job that has the node is our own.
    config: { slurm: { enabled: false } },
    close: job.close,
  };
}
