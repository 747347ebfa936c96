import { groupsOf } from '../../shared/collections.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { shellQuoted } from '../../shared/text.ts';
import type { NcclTestsConfig } from '../config.ts';
import type { CommandLine } from '../probes/probe.ts';

/** The Slurm hooks know the engine's own job by this. */
const JOB_NAME = 'gpugate-nccl-tests';

/** How long srun may wait for its nodes. A drained node never comes. */
export const QUEUE_SECONDS = 600;

export interface Launch {
  /** Each with the variables that are its own. */
  hosts: { name: string; env: Record<string, string> }[];
  ranksPerHost: number;
  env: Record<string, string>;
  /** Such as all_reduce_perf, and its flags. */
  program: CommandLine;
  deadlineSeconds: number;
}

const assignments = (env: Record<string, string>) => Object.entries(env).map(([name, value]) => `${name}=${value}`);

/** The deadline is on each rank, so that time in Slurm's queue is never taken for a hang. */
export function launchLine(
  config: NcclTestsConfig,
  { hosts, ranksPerHost, env, program: [name, ...flags], deadlineSeconds }: Launch,
): CommandLine {
  const program = [
    'timeout',
    '-k',
    '10',
    String(deadlineSeconds),
    `${config.directory.replace(/\/+$/, '')}/${name}`,
    ...flags,
  ];
  const rankLine = (own = {}) => ['env', ...assignments({ ...env, ...own }), ...program];
  const alike = groupsOf(hosts, (host) => JSON.stringify(host.env));

  if (config.launcher === 'mpirun') {
    const container = config.containerImage ? ['apptainer', 'exec', '--nv', config.containerImage] : [];
    const contexts = alike.flatMap((group, index) => [
      ...(index > 0 ? [':'] : []),
      ...['-np', String(group.length * ranksPerHost), '-H', group.map((host) => `${host.name}:${ranksPerHost}`).join()],
      ...container,
      ...rankLine(group[0]?.env),
    ]);
    return ['mpirun', '--allow-run-as-root', '--bind-to', 'none', ...config.args, ...contexts];
  }

  const options = {
    'job-name': JOB_NAME,
    partition: config.partition,
    reservation: config.reservation,
    mpi: config.mpi,
    'container-image': config.containerImage,
    nodelist: compressHostlist(hosts.map((host) => host.name)),
    nodes: hosts.length,
    'ntasks-per-node': ranksPerHost,
    immediate: QUEUE_SECONDS,
  };
  const given = Object.entries(options).flatMap(([option, value]) =>
    value === undefined ? [] : `--${option}=${value}`,
  );
  // srun gives every rank one command, so where the hosts' ports differ, each picks its own.
  const arms = alike.map(
    (group) =>
      `${group.map((host) => host.name).join('|')}) exec env ${assignments(group[0]?.env ?? {})
        .map(shellQuoted)
        .join(' ')} "$@";;`,
  );
  const ranks =
    alike.length === 1
      ? rankLine(hosts[0]?.env)
      : ['sh', '-c', `case $SLURMD_NODENAME in ${arms.join(' ')} esac`, 'sh', ...rankLine()];
  return ['srun', ...given, '--exclusive', '--kill-on-bad-exit', '--chdir=/', ...config.args, ...ranks];
}
