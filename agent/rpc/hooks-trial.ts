import { z } from 'zod';
import { within } from '../../shared/clock.ts';
import { messageOf } from '../../shared/errors.ts';
import { TryHooksResponse_Result as Result, type TryHooksResponse } from '../../shared/gen/gpugate/v1/doctor.ts';
import { createRestClient, RefusedError } from '../../shared/rest-client.ts';
import { HOOKS_FOLDER, parseHookSettings } from '../../shared/slurm-hooks.ts';
import type { Host } from '../host/host.ts';

const DEADLINE_MS = 10_000;

export interface HooksOwner {
  name: string;
  host: Host;
  dataDir: string;
}

const broken = (cause: string) => ({ result: Result.RESULT_BROKEN, cause });

/** The hooks fail open, so nothing else would show that they no longer reach the server. */
export async function tryHooks({ name, host, dataDir }: HooksOwner): Promise<TryHooksResponse> {
  const script = await host.files.read(`${HOOKS_FOLDER}/settings`);
  if (script.error?.cause === 'missing') return { result: Result.RESULT_NOT_INSTALLED, cause: '' };
  if (script.error) return broken(script.error.message);
  const settings = parseHookSettings(script.value.toString());
  const {
    GPUGATE_URL: url,
    GPUGATE_AGENT_DIR: agentDir = dataDir,
    GPUGATE_CA: caFile = `${agentDir}/ca.pem`,
  } = settings;
  if (!url) return broken('their settings have no GPUGATE_URL');

  const [token, ca, prolog, curl] = await Promise.all([
    host.files.read(settings.GPUGATE_TOKEN_FILE || `${HOOKS_FOLDER}/token`),
    caFile && url.startsWith('https:') ? host.files.read(caFile) : null,
    host.files.read(`${HOOKS_FOLDER}/prolog.sh`),
    host.run({ program: 'curl', args: ['--version'], deadlineMs: DEADLINE_MS }),
  ]);
  const lack = token.error ?? ca?.error ?? prolog.error ?? curl.error;
  if (lack) return broken(lack.message);

  const working = { result: Result.RESULT_WORKING, cause: '' };
  const ask = async () => {
    const call = createRestClient({ url, token: token.value?.toString().trim(), caPem: ca?.value?.toString() });
    await call('GET', `/v1/nodes/${name}`, z.object({}));
    return working;
  };
  const answer = ask().catch((error: unknown) =>
    error instanceof RefusedError && error.status !== 404
      ? { result: Result.RESULT_TOKEN_REFUSED, cause: error.message }
      : broken(messageOf(error)),
  );
  return within(host.clock, DEADLINE_MS, answer, () => broken(`${url} did not answer`));
}
