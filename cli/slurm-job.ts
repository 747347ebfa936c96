import { execFile } from 'node:child_process';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import { unique } from '../shared/collections.ts';
import { codeOf, EnvironmentError, InputError, messageOf } from '../shared/errors.ts';
import { expandHostlist } from '../shared/hostlist.ts';
import { oneLine } from '../shared/text.ts';

const DEADLINE_MS = 15_000;
const STILL_ON_NODES = /^(?:RUNNING|COMPLETING|CONFIGURING|SUSPENDED|STOPPED|SIGNALING)/;

export interface ScheduledJob {
  nodes: string[];
  startedAtMs: number;
  /** Unless it is still on its nodes. */
  endedAtMs?: number;
  ending?: 'finished' | 'died';
  failedNode?: string;
  logs: string[];
}

type Fields = (name: string) => string | undefined;

/** With times as seconds since 1970, so that no time zone comes into it. */
const ask = (program: string, ...args: string[]) =>
  promisify(execFile)(program, args, { env: { ...process.env, SLURM_TIME_FORMAT: '%s' }, timeout: DEADLINE_MS });

async function fromController(id: string): Promise<Fields[]> {
  const { stdout } = await ask('scontrol', 'show', 'job', id);
  const records = stdout.split(/^(?=JobId=)/m).filter((record) => record.startsWith('JobId='));
  // A path has a line to itself, and may hold spaces. A job's name and comment could imitate any field.
  return records.map((record) => (name) => {
    const lines = record.split('\n').filter((line) => !/^\s*(?:JobId|\w*Comment|Command)=/.test(line));
    return new RegExp(/^(?:Std|WorkDir)/.test(name) ? `^ +${name}=(.*)` : `\\s${name}=(\\S*)`, 'm').exec(
      lines.join('\n'),
    )?.[1];
  });
}

async function fromAccounting(id: string): Promise<Fields[]> {
  const { stdout } = await ask('sacct', '-nPX', '-j', id, '-o', 'State,Start,End,NodeList');
  const names = ['JobState', 'StartTime', 'EndTime', 'NodeList'];
  return stdout.split('\n').flatMap((row) => (row ? [(name: string) => row.split('|')[names.indexOf(name)]] : []));
}

/** The controller forgets a job five minutes after its end, and then only the accounting knows it. */
export async function readSlurmJob(id: string): Promise<ScheduledJob> {
  if (!/^\d{1,12}(?:[_+]\d{1,9})?$/.test(id))
    throw new InputError(`--job needs a Slurm job's id, not "${oneLine(id, 40)}"`);
  const [field, another] = await fromController(id).catch((first: unknown) =>
    fromAccounting(id).catch((error: unknown) => {
      const Refusal = codeOf(first) === 'ENOENT' ? EnvironmentError : InputError;
      const causes = [first, error].map((each) => oneLine(messageOf(each).replace(/^Command failed.*/, ''), 150));
      throw new Refusal(`Slurm does not tell of job ${id} (${causes.join('; ')}). Give its nodes and --since instead`);
    }),
  );
  if (!field) throw new InputError(`Slurm has no job ${id}`);
  if (another) throw new InputError(`${id} is several jobs: name one of them, such as ${id}_0 or ${id}+0`);
  const msOf = (name: string) => (/^\d+$/.test(field(name) ?? '') ? Number(field(name)) * 1000 : undefined);
  const [state = '', hostlist = ''] = ['JobState', 'NodeList'].map(field);
  const startedAtMs = msOf('StartTime');
  if (!startedAtMs || !/^[\w.,[\]-]+$/.test(hostlist))
    throw new InputError(
      `job ${id} is ${oneLine(state, 40)}, and has no nodes. If it was requeued, give those it had and --since`,
    );
  const isOver = !STILL_ON_NODES.test(state);
  return {
    nodes: expandHostlist(hostlist),
    startedAtMs,
    ...(isOver && { endedAtMs: msOf('EndTime'), ending: state === 'COMPLETED' ? 'finished' : 'died' }),
    failedNode: field('FailedNode'),
    logs: unique(['StdOut', 'StdErr'].flatMap((name) => field(name) || [])).map((path) =>
      resolve(field('WorkDir') ?? '/', path),
    ),
  };
}
