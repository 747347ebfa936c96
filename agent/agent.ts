import type { Agent } from '../shared/agent-api.ts';
import type { BootLog } from '../shared/facts/boot-log.ts';
import { VERSION } from '../shared/version.ts';
import type { AgentConfig } from './config.ts';
import type { Host } from './host/host.ts';
import { createLeases } from './leases.ts';
import { createSession } from './peers/session.ts';
import { PROBES, runProbes } from './probes/index.ts';

export interface NodeOptions {
  name: string;
  host: Host;
  config: AgentConfig;
  logAtEnrolment?: BootLog | null;
}

export interface LocalAgent extends Agent {
  /** Tells the agent where the server reaches it. */
  setAddress(address: string): void;
  /** Ends any lease, and with it every worker. */
  close(): Promise<void>;
}

/** All that an agent does, apart from talking gRPC. It measures and never judges. */
export function createAgent({ name, host, config, logAtEnrolment = null }: NodeOptions): LocalAgent {
  let address: string | null = null;
  const leases = createLeases(host, () => createSession({ name, host, config, address }));

  return {
    describe: async () => ({
      name,
      version: VERSION,
      simulated: host.simulated,
      probes: PROBES.map(({ kind }) => kind),
    }),
    probe: async ({ kinds }) => ({ facts: await runProbes({ name, address, host, config, logAtEnrolment }, kinds) }),
    acquireLease: ({ lease, lifetimeMs }) => leases.acquire(lease, lifetimeMs),
    renewLease: async ({ lease, lifetimeMs }) => leases.renew(lease, lifetimeMs),
    releaseLease: ({ lease }) => leases.release(lease),
    preparePeer: async (request) => leases.contentsOf(request.lease).prepare(request),
    async runPeer(request, onProgress) {
      const fact = await leases.contentsOf(request.lease).run(request, onProgress);
      // A peer that ended with its lease says nothing about the hardware, so this throws.
      leases.contentsOf(request.lease);
      return fact;
    },
    cancelPeer: async ({ lease, peerId }) => leases.contentsOf(lease).cancel(peerId),
    setAddress(reachedAt) {
      address = reachedAt;
    },
    close: leases.close,
  };
}
