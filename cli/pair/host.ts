import { readFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { createAgent } from '../../agent/agent.ts';
import { profilesOf } from '../../server/engine/judge/choose-profile.ts';
import { capacityGbpsOf, physicalPortsOf } from '../../server/engine/kit/links.ts';
import { nvlinkLimits } from '../../server/engine/model/hardware.ts';
import type { Profile } from '../../server/engine/model/profile.ts';
import { probeAttempt } from '../../server/engine/model/run.ts';
import { resolveProfile } from '../../server/profiles/resolve.ts';
import { freezeSpec } from '../../server/runs/spec.ts';
import { startServer } from '../../server/server.ts';
import { isWildcard, parseAddress } from '../../shared/address.ts';
import { caPinOf } from '../../shared/enrolment.ts';
import { EnvironmentError, InputError } from '../../shared/errors.ts';
import { openFacts } from '../../shared/facts/envelope.ts';
import type { Facts } from '../../shared/facts/index.ts';
import { objectSource } from '../../shared/yaml-file.ts';
import { createClient } from '../client.ts';
import { type ExitCode, scratchFolder, stopSignal } from '../exit.ts';
import { readRunFlags } from '../run-options.ts';
import { daemonLog } from '../settings.ts';
import { finishPair, type PairFlags, pairedNode, waitFor, withAgent } from './side.ts';

const GOODBYE_MS = 15_000;
const RDMA_SHARE = 0.85;
/** Any working gigabit link reaches this. */
const TCP_GBPS = 0.5;

function ownAddress(): string {
  const usable = Object.entries(networkInterfaces()).filter(([name]) => !/^(docker|br-|virbr|veth|cni)/.test(name));
  const address = usable
    .flatMap(([, entries]) => entries ?? [])
    .find(({ internal, family }) => !internal && family === 'IPv4')?.address;
  if (!address)
    throw new EnvironmentError('this machine has no IPv4 address that another could reach; give one with --listen');
  return address;
}

const NODE = 'this';

/** Tests what this machine has: its GPUs' own profile, its fastest RDMA ports, or else TCP. */
function profileForPair(facts: Facts): Profile | undefined {
  const spec = freezeSpec({ nodes: [NODE], plan: 'quick', scope: 'probes', profile: null });
  const chosen = profilesOf(spec, new Map([[NODE, probeAttempt(NODE, facts, 0)]]))(NODE);
  // The other machine has a say in what the links should be.
  if (nvlinkLimits.of(chosen).allToAll) return undefined;
  // A port that has a link and waits for a subnet manager is meant to work, and the run will say why it does not.
  const linked = physicalPortsOf(facts).filter(({ physicalState }) => physicalState === 'LinkUp');
  const fastestGbps = Math.max(...linked.map((port) => capacityGbpsOf(port) ?? 0));
  const ports = linked.filter((port) => capacityGbpsOf(port) === fastestGbps).length;
  const rdma = { ports: Math.min(ports, facts.gpus?.value?.gpus.length || ports), write: { minShare: RDMA_SHARE } };

  const base = chosen.name ? { extends: chosen.name } : { gpus: { count: 0 } };
  const network = ports > 0 ? { rdma } : { tcp: { minGbps: TCP_GBPS } };
  return resolveProfile(objectSource({ name: 'pair', ...base, ...network }, 'pair'));
}

/** The first machine: a server and an agent, for one run. */
export async function hostPair(flags: PairFlags): Promise<ExitCode> {
  const { profile: named, ...options } = readRunFlags(flags);
  const listen = flags.listen === undefined ? { host: ownAddress(), port: 0 } : parseAddress(flags.listen, 0);
  if (isWildcard(listen.host))
    throw new InputError('--listen needs the address at which the other machine reaches this one');
  const node = pairedNode(flags);
  const profile =
    named ?? profileForPair(openFacts((await createAgent(node).probe({ kinds: ['gpus', 'pci', 'rdma'] })).facts));
  const signal = stopSignal();
  const folder = scratchFolder('pair');
  // At warn, the other machine's leaving at the end would read as a fault. The run itself reports an agent that is lost.
  const server = await startServer({ dataDir: folder, listen, log: daemonLog('error') });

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
