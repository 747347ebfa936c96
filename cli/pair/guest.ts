import { z } from 'zod';
import { formatAddress, isLoopback, parseAddress } from '../../shared/address.ts';
import { caPinOf } from '../../shared/enrolment.ts';
import { EnvironmentError, InputError } from '../../shared/errors.ts';
import { createRestClient } from '../../shared/rest-client.ts';
import { createClient } from '../client.ts';
import type { ExitCode } from '../exit.ts';
import { scratchFolder, stopSignal } from '../exit.ts';
import type { PairFlags } from './side.ts';
import { finishPair, pairedNode, waitFor, withAgent } from './side.ts';

/** The second machine: an agent for the first one's run. */
export async function joinPair(addressText: string, code: string, flags: PairFlags): Promise<ExitCode> {
  const address = parseAddress(addressText);
  const [, token, pin] = /^(\w+)\.([0-9a-f]{64})$/.exec(code) ?? [];
  if (!token)
    throw new InputError('that code is cut short or damaged: paste the whole line that the first machine printed');
  const local = isLoopback(address.host);
  const url = `${local ? 'http' : 'https'}://${formatAddress(address)}`;
  const { caPem } = await createRestClient({ url, unverified: true })(
    'GET',
    '/v1/join/ca',
    z.object({ caPem: z.string() }),
  );
  if (caPinOf(caPem) !== pin)
    throw new InputError(`the code is not from the \`gpugate pair\` that is running at ${addressText}`);

  const client = createClient({ url, token, caPem });
  const joinToken = await client.createToken('join');
  const taken = (await client.nodes()).map(({ name }) => name);
  if (taken.length > 1) throw new EnvironmentError('another machine has already joined that pair');
  const own = pairedNode(flags);
  const name = taken.includes(own.name) ? `${own.name}-2` : own.name;
  const listen = parseAddress(flags.listen ?? (local ? formatAddress({ ...address, port: 0 }) : '0.0.0.0'), 0);
  const signal = stopSignal();

  return withAgent(
    { ...own, name, dataDir: scratchFolder('pair'), listen, serverUrl: url, readJoinToken: () => joinToken },
    async () => {
      const runsSchema = z.object({ runs: z.array(z.object({ id: z.string() })) });
      const { id } = await waitFor(signal, async () => (await client.call('GET', '/v1/runs', runsSchema)).runs[0]);
      const exitCode = await finishPair(client, await client.run(id), signal, flags);
      await client.call('DELETE', `/v1/nodes/${name}`, z.unknown()).catch(() => {});
      return exitCode;
    },
  );
}
