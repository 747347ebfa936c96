import { readFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { createAgent } from '../../agent/agent.ts';
import { startServer } from '../../server/server.ts';
import { isWildcard, parseAddress } from '../../shared/address.ts';
import { caPinOf } from '../../shared/enrolment.ts';
import { EnvironmentError, InputError } from '../../shared/errors.ts';
import { openFacts } from '../../shared/facts/envelope.ts';
import { createClient } from '../client.ts';
import { daemonLog } from '../daemon-log.ts';
import type { ExitCode } from '../exit.ts';
import { readRunFlags } from '../run-options.ts';
import { scratchFolder } from '../scratch-folder.ts';
import { stopSignal } from '../signals.ts';
import { thisNode } from '../this-node.ts';
import { profileForPair } from './profile.ts';
import type { PairFlags } from './side.ts';
import { finishPair, waitFor, withAgent } from './side.ts';

const GOODBYE_MS = 15_000;

function ownAddress(): string {
  const usable = Object.entries(networkInterfaces()).filter(([name]) => !/^(docker|br-|virbr|veth|cni)/.test(name));
  const address = usable
    .flatMap(([, entries]) => entries ?? [])
    .find(({ internal, family }) => !internal && family === 'IPv4')?.address;
  if (!address)
    throw new EnvironmentError('this machine has no IPv4 address that another could reach; give one with --listen');
  return address;
}

/** The first machine: a server and an agent, for one run. */
export async function hostPair(flags: PairFlags): Promise<ExitCode> {
  const { profile: named, ...options } = readRunFlags(flags);
  const listen = flags.listen === undefined ? { host: ownAddress(), port: 0 } : parseAddress(flags.listen, 0);
  if (isWildcard(listen.host))
    throw new InputError('--listen needs the address at which the other machine reaches this one');
  const node = thisNode(flags);
  const profile =
    named ?? profileForPair(openFacts((await createAgent(node).probe({ kinds: ['gpus', 'pci', 'rdma'] })).facts));
  const signal = stopSignal();
  const folder = scratchFolder('pair');
  const server = await startServer({ dataDir: folder, listen, log: daemonLog('warn') });

  try {
    const caPem = readFileSync(join(folder, 'ca.pem'), 'utf8');
    const client = createClient({ url: server.url, token: server.adminToken, caPem });
    const joinToken = await client.createToken('join');
    const agent = {
      ...node,
      dataDir: join(folder, 'agent'),
      listen: { ...listen, port: 0 },
      serverUrl: server.url,
      readJoinToken: () => joinToken,
    };
    const joined = (count: number) => async () => {
      const names = (await client.nodes()).map(({ name }) => name);
      return names.length === count ? names : undefined;
    };

    return await withAgent(agent, async () => {
      await waitFor(signal, joined(1));
      console.error(
        `On the other machine, run:\n\n  gpugate pair ${new URL(server.url).host} ${server.adminToken}.${caPinOf(caPem)}\n`,
      );
      const nodes = await waitFor(signal, joined(2));
      const exitCode = await finishPair(client, await client.startRun({ nodes, profile, ...options }), signal, flags);
      // The other side leaves once it has the verdict too.
      await waitFor(AbortSignal.timeout(GOODBYE_MS), joined(1)).catch(() => {});
      return exitCode;
    });
  } finally {
    await server.close();
  }
}
