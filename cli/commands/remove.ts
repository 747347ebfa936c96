import { z } from 'zod';
import { EnvironmentError, InputError } from '../../shared/errors.ts';
import { compressHostlist, expandHostlist } from '../../shared/hostlist.ts';
import { RefusedError } from '../../shared/rest-client.ts';
import { clientFromEnvironment } from '../client.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { printLines } from '../output/text.ts';

/** Removes every node that it can, and then says which it could not. */
export async function remove(hostlist: string): Promise<ExitCode> {
  const client = clientFromEnvironment();
  const removed: string[] = [];
  const unknown: string[] = [];
  const busy: string[] = [];
  try {
    for (const name of expandHostlist(hostlist)) {
      try {
        await client.call('DELETE', `/v1/nodes/${name}`, z.unknown());
        removed.push(name);
      } catch (error) {
        if (!(error instanceof RefusedError && (error.status === 404 || error.status === 409))) throw error;
        (error.status === 404 ? unknown : busy).push(name);
      }
    }
  } finally {
    if (removed.length > 0)
      printLines([`Removed ${compressHostlist(removed)}. A reimaged node can now join under its name.`]);
  }
  const reasons = [
    ...(unknown.length > 0 ? [`no agent has joined as ${compressHostlist(unknown)}`] : []),
    ...(busy.length > 0 ? [`a run is using ${compressHostlist(busy)}: wait for it, or cancel it`] : []),
  ];
  if (reasons.length > 0) throw new (unknown.length > 0 ? InputError : EnvironmentError)(reasons.join('\n'));
  return EXIT.ok;
}
