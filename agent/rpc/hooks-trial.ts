import { TryHooksResponse_Result as Result, type TryHooksResponse } from '../../shared/gen/gpugate/v1/doctor.ts';
import { HOOKS_FOLDER } from '../../shared/slurm-hooks.ts';
import { oneLine } from '../../shared/text.ts';
import type { NodeOptions } from '../config.ts';

/** The hooks' own code, with as bare an environment as Slurm gives them. It prints the trouble, if there is any. */
const SCRIPT = `here=$1 SLURMD_NODENAME=$2
for hook in prolog.sh health-check.sh; do [ -x "$here/$hook" ] || { echo "$here/$hook cannot be run"; exit; }; done
. "$here/common.sh"
read_settings
command -v curl >/dev/null || { echo 'curl was not found'; exit; }
# A hook has 1.5 s, which the examination itself can use up on a busy server.
ask_server || ask_server || ask_server || echo "$trouble"`;

/** The hooks fail open, so nothing else would show that they no longer reach the server. */
export async function tryHooks({ name, host }: Pick<NodeOptions, 'name' | 'host'>): Promise<TryHooksResponse> {
  if ((await host.files.list(HOOKS_FOLDER)).error?.cause === 'missing')
    return { result: Result.RESULT_NOT_INSTALLED, cause: '' };
  const args = ['-i', '/bin/sh', '-c', SCRIPT, 'sh', HOOKS_FOLDER, name];
  const { value, error } = await host.run({ program: 'env', args, deadlineMs: 10_000, label: 'the Slurm hooks' });
  const cause = oneLine(error ? error.message : value.stdout + value.stderr);
  if (cause === '' && value?.exitCode === 0) return { result: Result.RESULT_WORKING, cause };
  return {
    result: /refuses the token|holds no token| 429/.test(cause) ? Result.RESULT_TOKEN_REFUSED : Result.RESULT_BROKEN,
    cause,
  };
}
