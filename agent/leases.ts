import { AgentError } from '../shared/agent-api.ts';
import { createLimiter } from '../shared/concurrency.ts';
import type { Lease } from '../shared/gen/gpugate/v1/agent.ts';
import type { Host } from './host/host.ts';

const MAX_LIFETIME_MS = 3_600_000;

/** Lends the machine to one holder at a time. What `open` makes lives exactly as long as the lease. */
export function createLeases<T extends { close(): Promise<void> }>(host: Host, open: () => T) {
  let held: { lease: Lease; contents: T; unlock(): Promise<void>; cancelExpiry(): void } | null = null;
  const inTurn = createLimiter(1);

  const holds = (lease?: Lease) =>
    held !== null && held.lease.holder === lease?.holder && held.lease.epoch === lease.epoch;

  function current(lease?: Lease) {
    if (!held || !holds(lease)) throw new AgentError('lease-lost', 'the lease on this node has lapsed');
    return held;
  }

  async function end(): Promise<void> {
    const ending = held;
    held = null;
    ending?.cancelExpiry();
    await ending?.contents.close();
    await ending?.unlock();
  }

  const release = (lease?: Lease) => inTurn(async () => (holds(lease) ? end() : undefined));

  function renew(lease: Lease | undefined, lifetimeMs: number): void {
    const entry = current(lease);
    entry.cancelExpiry();
    entry.cancelExpiry = host.clock.after(Math.min(lifetimeMs, MAX_LIFETIME_MS), () => release(lease));
  }

  const acquire = (lease: Lease | undefined, lifetimeMs: number) =>
    inTurn(async () => {
      if (!lease?.holder) throw new AgentError('invalid', 'a lease needs a holder');
      if (held && held.lease.holder === lease.holder && held.lease.epoch < lease.epoch) await end();
      if (held && !holds(lease)) throw new AgentError('busy', `the node is leased to run ${held.lease.holder}`);
      if (!held) {
        const unlock = await host.lock();
        if (!unlock) throw new AgentError('busy', 'another gpugate process is running benchmarks on the node');
        held = { lease, contents: open(), unlock, cancelExpiry: () => {} };
      }
      renew(lease, lifetimeMs);
    });

  return { acquire, renew, release, contentsOf: (lease?: Lease) => current(lease).contents, close: () => inTurn(end) };
}
