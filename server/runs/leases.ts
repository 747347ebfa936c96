import { type Agent, AgentError } from '../../shared/agent-api.ts';
import { type Clock, every } from '../../shared/clock.ts';
import { required } from '../../shared/errors.ts';
import type { Lease } from '../../shared/gen/gpugate/v1/agent.ts';
import { slackMsFor } from '../fleet/channel.ts';

/** How long a node stays lent, and its workers live, after the server has gone. */
const LEAST_LIFETIME_MS = 60_000;
const RENEWALS_A_LIFETIME = 4;

/** Asked once a node is leased, so that a job is either seen here or can end the lease. Gives why it must be let go, or null. */
export type Admit = (node: string, lease: Lease) => Promise<string | null>;

/** The same agents, whose leases count only once admitted. */
export function admitting(agentOf: (node: string) => Agent, admit: Admit | undefined): (node: string) => Agent {
  if (!admit) return agentOf;
  return (node) => ({
    ...agentOf(node),
    async acquireLease(request) {
      await agentOf(node).acquireLease(request);
      const obstacle = await admit(node, required(request.lease, 'a lease'));
      if (obstacle === null) return;
      await agentOf(node).releaseLease(request);
      throw new AgentError('busy', obstacle);
    },
  });
}

export type RunLeases = ReturnType<typeof createRunLeases>;

/** Holds a run's leases: taken when a node is first needed, renewed until the end. `inherited` nodes may hold a killed server's. */
export function createRunLeases(
  lease: Lease,
  agentOf: (node: string) => Agent,
  clock: Clock,
  inherited: readonly string[] = [],
  nodeCount = 0,
) {
  const lifetimeMs = Math.max(LEAST_LIFETIME_MS, slackMsFor(nodeCount));
  const held = new Map<string, Promise<void>>();
  const asked = new Set(inherited);

  /** After this, the next task takes the lease anew. Taking one that is still held is harmless. */
  const doubt = (node: string, error: unknown) =>
    error instanceof AgentError && error.reason !== 'invalid' && held.delete(node);

  const stopRenewing = every(clock, lifetimeMs / RENEWALS_A_LIFETIME, () => {
    for (const node of held.keys()) {
      agentOf(node)
        .renewLease({ lease, lifetimeMs })
        .catch((error: unknown) => doubt(node, error));
    }
  });

  return {
    lease,
    doubt,
    take(node: string): Promise<void> {
      const taking = held.get(node) ?? agentOf(node).acquireLease({ lease, lifetimeMs });
      held.set(node, taking);
      asked.add(node);
      return taking;
    },
    /** A lease that cannot be released lapses by itself. */
    async releaseAll(): Promise<void> {
      stopRenewing();
      await Promise.allSettled([...asked].map(async (node) => agentOf(node).releaseLease({ lease })));
    },
  };
}
