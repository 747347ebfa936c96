import { AgentError } from '../shared/agent-api.ts';
import { messageOf } from '../shared/errors.ts';
import type * as rpc from '../shared/gen/gpugate/v1/agent.ts';
import { TryHooksResponse_Result as Result, type TryHooksResponse } from '../shared/gen/gpugate/v1/doctor.ts';
import { HOOKS_FOLDER } from '../shared/slurm-hooks.ts';
import { oneLine } from '../shared/text.ts';
import type { NodeOptions } from './config.ts';
import { readProcessTable } from './probes/process-table.ts';

const DEADLINE_MS = 8000;
const USUAL_CONFIGS = [
  '/etc/slurm/slurm.conf',
  '/etc/slurm-llnl/slurm.conf',
  '/run/slurm/conf/slurm.conf',
  '/opt/slurm/etc/slurm.conf',
  '/usr/local/etc/slurm.conf',
];
/** As the hooks write it, so that the health check takes the drain over. */
const FAILED_PREFIX = 'gpugate: ';
const rollingReason = (run: string) => `gpugate rolling run ${run}`;

export type Slurm = ReturnType<typeof createSlurm>;

/** This node in Slurm. What cannot be read or done is an AgentError, and changes nothing. */
export function createSlurm({ name, host, config: { slurm } }: NodeOptions) {
  const isConfigured = async (): Promise<boolean> =>
    slurm.enabled === 'auto'
      ? Boolean(slurm.conf ?? process.env.SLURM_CONF) ||
        (await Promise.all(USUAL_CONFIGS.map((path) => host.files.resolve(path)))).some(({ value }) => value)
      : slurm.enabled;

  async function isPresent(): Promise<boolean> {
    if (slurm.enabled !== 'auto') return slurm.enabled;
    // An agent that is itself a job has been given the node.
    if (process.env.SLURM_JOB_ID || !(await isConfigured())) return false;
    return (await readProcessTable(host.files))?.some(({ program }) => program === 'slurmd') ?? false;
  }

  async function scontrol(...args: string[]): Promise<string> {
    const command = slurm.conf
      ? { program: 'env', args: [`SLURM_CONF=${slurm.conf}`, slurm.scontrol, ...args] }
      : { program: slurm.scontrol, args };
    const { value, error } = await host.run({ ...command, deadlineMs: DEADLINE_MS });
    if (value?.exitCode === 0) return value.stdout;
    const cause = error ? error.message : oneLine(`${value.stderr} ${value.stdout}`, 200);
    if (/^Node \S+ not found/m.test(value?.stdout ?? ''))
      throw new AgentError('invalid', `Slurm has no node ${name}: the agent's --name must be its NodeName`);
    throw new AgentError('busy', `Slurm cannot be asked about ${name}: ${cause}`);
  }

  async function read() {
    const text = await scontrol('show', 'node', name);
    const state = /^\s*State=(\S+)/m.exec(text)?.[1];
    const cpus = /\bCPUAlloc=(\d+)/.exec(text)?.[1];
    if (!state || !cpus) throw new AgentError('busy', `scontrol printed no state for ${name}: ${oneLine(text, 200)}`);
    return {
      state,
      idle: cpus === '0' && !/ALLOC|MIX|COMP/.test(state),
      isOut: /DRAIN|DOWN|FAIL/.test(state),
      // Since 23.02, Slurm adds to the reason of a drained node that stops answering.
      reason: /^\s*Reason=(.*?)(?: : Not responding)*(?: \[[^\]\n]*\])?$/m.exec(text)?.[1],
    };
  }

  const update = (...settings: string[]) => scontrol('update', `NodeName=${name}`, ...settings);

  return {
    isPresent,

    async assertIdle(): Promise<void> {
      const { idle, state } = await read().catch((error: unknown) => {
        throw new AgentError('busy', messageOf(error));
      });
      if (!idle) throw new AgentError('busy', `Slurm has a job on the node (${state})`);
    },

    /** A node that is out already keeps its reason. */
    async drain({ run }: rpc.DrainRequest): Promise<rpc.DrainResponse> {
      if (!(await isConfigured()))
        throw new AgentError('invalid', "the agent finds no Slurm; name its slurm.conf in the agent's config");
      const before = await read();
      if (before.isOut) return { idle: before.idle };
      await update('State=DRAIN', `Reason=${rollingReason(run)}`);
      // A job may have started between the two.
      return { idle: (await read()).idle };
    },

    async undrain({ run, denial }: rpc.UndrainRequest): Promise<void> {
      if (!(await isConfigured())) return;
      const node = await read().catch((error: unknown) => {
        if (error instanceof AgentError && error.reason === 'invalid') return null;
        throw error;
      });
      // Slurm 24.11 leaves the last reason on a node that is back in service.
      if (!node?.isOut || node.reason !== rollingReason(run)) return;
      if (denial) await update('State=DRAIN', `Reason=${FAILED_PREFIX}${denial.replace(/[^\w .,:()/%+=-]/g, '')}`);
      else await update('State=UNDRAIN');
    },
  };
}

/** EX_NOPERM. */
const TOKEN_REFUSED_EXIT = 77;

/**
 * The hooks' own code, with as bare an environment as Slurm gives them. It prints the problem, if there is any.
 * ask_server leaves the token in $token and HTTP's status line in $first. Too many wrong tokens earn a 429.
 */
const HOOKS_SCRIPT = `here=$1 SLURMD_NODENAME=$2
for hook in prolog.sh health-check.sh; do [ -x "$here/$hook" ] || { echo "$here/$hook cannot be run"; exit; }; done
. "$here/common.sh"
read_settings
command -v curl >/dev/null || { echo 'curl was not found'; exit; }
# A hook has 1.5 s, which the examination itself can use up on a busy server.
ask_server || ask_server || ask_server && exit
echo "$trouble"
case $token in '' | *[!A-Za-z0-9_]*) exit ${TOKEN_REFUSED_EXIT} ;; esac
case $first in HTTP/*' 40'[13]* | HTTP/*' 429'*) exit ${TOKEN_REFUSED_EXIT} ;; esac`;

/** The hooks fail open, so nothing else would show that they no longer reach the server. */
export async function tryHooks({ name, host }: Pick<NodeOptions, 'name' | 'host'>): Promise<TryHooksResponse> {
  if ((await host.files.list(HOOKS_FOLDER)).error?.cause === 'missing')
    return { result: Result.RESULT_NOT_INSTALLED, cause: '' };
  const args = ['-i', '/bin/sh', '-c', HOOKS_SCRIPT, 'sh', HOOKS_FOLDER, name];
  const { value, error } = await host.run({ program: 'env', args, deadlineMs: 10_000, label: 'the Slurm hooks' });
  const cause = oneLine(error ? error.message : value.stdout + value.stderr);
  if (cause === '' && value?.exitCode === 0) return { result: Result.RESULT_WORKING, cause };
  return {
    result: value?.exitCode === TOKEN_REFUSED_EXIT ? Result.RESULT_TOKEN_REFUSED : Result.RESULT_BROKEN,
    cause,
  };
}
