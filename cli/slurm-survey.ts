import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { problem } from '../server/doctor/problems.ts';
import { unique } from '../shared/collections.ts';
import type { DoctorProblem } from '../shared/doctor.ts';
import { codeOf, messageOf } from '../shared/errors.ts';
import { MiB } from '../shared/units.ts';

const ask = async (program: string, ...args: string[]) =>
  (await promisify(execFile)(program, args, { timeout: 30_000, maxBuffer: 64 * MiB })).stdout;

/** From `sinfo --noheader --Node --format '%N %G %T %E'`, which lists a node once for each partition. */
export const gpuNodesIn = (sinfo: string): string[] =>
  unique([...sinfo.matchAll(/^(\S+) +(?:\S*,)?gpu(?![\w-])/gm)].map(([, name = '']) => name));

/** From `scontrol show config`. Newer Slurms list several, as Prolog[0], Prolog[1]. */
const namesOurs = (config: string, key: string) => new RegExp(`^${key}(\\[\\d+\\])? *=.*gpugate`, 'm').test(config);

/** Nodes without GPUs that our Prolog line will drain once it is added, or has drained. Their files cannot be seen from here. */
function exposedNodesIn(sinfo: string, config: string): string[] {
  const row = namesOurs(config, 'Prolog') ? /^(\S+) \S+ drain\S* Prolog error/gm : /^(\S+) /gm;
  const withGpus = new Set(gpuNodesIn(sinfo));
  return unique([...sinfo.matchAll(row)].map(([, name = '']) => name)).filter((name) => !withGpus.has(name));
}

export function hookConfigProblemsOf(config: string): DoctorProblem[] {
  const lacks = (key: string) => !namesOurs(config, key);
  return [
    ...(lacks('Prolog')
      ? [
          problem.warn(
            null,
            'slurm.config',
            "Slurm's Prolog is not gpugate's: unless it calls ours, a failed node takes jobs",
          ),
        ]
      : []),
    ...(lacks('HealthCheckProgram')
      ? [problem.warn(null, 'slurm.config', "Slurm's HealthCheckProgram is not gpugate's")]
      : []),
  ];
}

/** What this machine's Slurm commands say. Null where there are none. */
export async function surveySlurm(): Promise<{
  gpuNodes: string[];
  exposed: string[];
  problems: DoctorProblem[];
} | null> {
  try {
    const sinfo = await ask('sinfo', '--all', '--noheader', '--Node', '--format', '%N %G %T %E');
    const config = await ask('scontrol', 'show', 'config');
    return {
      gpuNodes: gpuNodesIn(sinfo),
      exposed: exposedNodesIn(sinfo, config),
      problems: hookConfigProblemsOf(config),
    };
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return null;
    return {
      gpuNodes: [],
      exposed: [],
      problems: [
        problem.warn(null, 'slurm.unreadable', 'Slurm could not be asked', messageOf(error).trim().split('\n').at(-1)),
      ],
    };
  }
}
