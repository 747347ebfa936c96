import type { ExitCode } from '../exit.ts';
import { run } from './run.ts';

export async function retest(
  hostlist: string,
  flags: { plan: string; dryRun?: boolean; detach?: boolean; json?: boolean },
): Promise<ExitCode> {
  return run(hostlist, { ...flags, retest: true });
}
