import { InputError } from '../../shared/errors.ts';
import type { ExitCode } from '../exit.ts';
import type { PairFlags } from '../pair/side.ts';

export async function pair(address: string | undefined, code: string | undefined, flags: PairFlags): Promise<ExitCode> {
  if (address === undefined) return (await import('../pair/host.ts')).hostPair(flags);
  if (code === undefined) throw new InputError('paste the whole line that `gpugate pair` printed on the first machine');
  if (flags.profile ?? flags.only ?? flags.duration ?? flags.engine)
    throw new InputError('what to run is chosen on the first machine');
  return (await import('../pair/guest.ts')).joinPair(address, code, flags);
}
