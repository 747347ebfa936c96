import type { Agent } from '../shared/agent-api.ts';
import { AgentError } from '../shared/agent-api.ts';
import { required } from '../shared/errors.ts';
import type { Lease } from '../shared/gen/gpugate/v1/agent.ts';
import { VERSION } from '../shared/version.ts';
import type { NodeOptions } from './config.ts';
import type { DaemonServices } from './daemon-services.ts';
import { createLeases } from './leases.ts';
import { createSession } from './peers/session.ts';
import { PROBES, runProbes } from './probes/index.ts';

export interface LocalAgent extends Agent {
  /** Tells the agent where the server reaches it. */
  setAddress(address: string): void;
  /** Ends any lease, and with it every worker. */
  close(): Promise<void>;
}

/** All that an agent does, apart from talking gRPC. It measures and never judges. */
export function createAgent(
  { name, host, config, logAtEnrolment = null }: NodeOptions,
  services?: DaemonServices,
): LocalAgent {
  let address: string | null = null;
  const leases = createLeases(host, () => createSession({ name, host, config, address }), services?.guard);
  const daemon = () => required(services, "a daemon's state");

  /** What ended with its lease says nothing about the hardware, so this then throws. */
  async function underLease<T>(
    lease: Lease | undefined,
    work: (session: ReturnType<typeof createSession>) => Promise<T>,
  ) {
    const session = leases.contentsOf(lease);
    const result = await work(session);
    if (leases.contentsOf(lease) !== session) throw new AgentError('lease-lost', 'the lease on this node was broken');
    return result;
  }

  return {
    describe: async () => ({
      name,
      version: VERSION,
      simulated: host.simulated,
      probes: PROBES.map(({ kind }) => kind),
    }),
    probe: async ({ kinds }) => ({
      facts: await runProbes(
        { name, address, host, config, logAtEnrolment: services?.logMark() ?? logAtEnrolment },
        kinds,
      ),
    }),
    acquireLease: ({ lease, lifetimeMs }) => leases.acquire(lease, lifetimeMs),
    renewLease: async ({ lease, lifetimeMs }) => leases.renew(lease, lifetimeMs),
    releaseLease: ({ lease }) => leases.release(lease),
    preparePeer: (request) => underLease(request.lease, (session) => session.prepare(request)),
    runPeer: (request, onProgress) => underLease(request.lease, (session) => session.run(request, onProgress)),
    watch: (onHeartbeat, signal) => daemon().watch(onHeartbeat, signal),
    setGate: (request) => daemon().setGate(request),
    markRepair: () => daemon().markRepair(),
    drain: (request) => daemon().drain(request),
    undrain: (request) => daemon().undrain(request),
    cancelPeer: async ({ lease, peerId }) => leases.contentsOf(lease).cancel(peerId),
    setAddress(reachedAt) {
      address = reachedAt;
    },
    close: leases.close,
  };
}
