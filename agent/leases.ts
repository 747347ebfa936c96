import pLimit from 'p-limit';
import { AgentError } from '../shared/agent-api.ts';
import type { Lease } from '../shared/gen/gpugate/v1/agent.ts';
import type { Host } from './host/host.ts';

const MAX_LIFETIME_MS = 3_600_000;

/** Lets a job win. It is open before it admits, so a job is either seen by the one or can end the lease by the other. */
export interface LeaseGuard {
  /** Returns how to close it. */
  open(lease: Lease, end: () => Promise<void>): Promise<() => void>;
  /** Rejects unless the node is free of jobs. */
  admit(holder: string): Promise<void>;
}

interface Held<T> {
  lease: Lease;
  contents: T;
  admitted?: Promise<void>;
  closeGuard?(): void;
  unlock(): Promise<void>;
  cancelExpiry(): void;
}

/** Lends the machine to one holder at a time. What `open` makes lives exactly as long as the lease. */
export function createLeases<T extends { close(): Promise<void> }>(host: Host, open: () => T, guard?: LeaseGuard) {
  let held: Held<T> | null = null;
  const inTurn = pLimit(1);

  const holds = (lease?: Lease) =>
    held !== null && held.lease.holder === lease?.holder && held.lease.epoch === lease.epoch;

  function current(lease?: Lease) {
    if (!held || !holds(lease))
      throw new AgentError('lease-lost', 'the lease on this node has lapsed, or given way to a job');
    return held;
  }

  async function end(): Promise<void> {
    const ending = held;
    held = null;
    ending?.cancelExpiry();
    await ending?.contents.close();
    ending?.closeGuard?.();
    await ending?.unlock();
  }

  const supersedes = (lease?: Lease) =>
    held !== null && held.lease.holder === lease?.holder && held.lease.epoch < lease.epoch;
  const release = (lease?: Lease) => inTurn(async () => (holds(lease) || supersedes(lease) ? end() : undefined));
  const close = () => inTurn(end);

  function renew(lease: Lease | undefined, lifetimeMs: number): void {
    const entry = current(lease);
    entry.cancelExpiry();
    entry.cancelExpiry = host.clock.after(Math.min(lifetimeMs, MAX_LIFETIME_MS), () => release(lease));
  }

  const take = (lease: Lease | undefined, lifetimeMs: number) =>
    inTurn(async () => {
      if (!lease?.holder) throw new AgentError('invalid', 'a lease needs a holder');
      if (supersedes(lease)) await end();
      if (held && !holds(lease)) throw new AgentError('busy', `the node is leased to run ${held.lease.holder}`);
      if (!held) {
        const unlock = await host.lock();
        if (!unlock) throw new AgentError('busy', 'another gpugate process is running benchmarks on the node');
        const closeGuard = await guard?.open(lease, close).catch(async (error: unknown) => {
          await unlock();
          throw error;
        });
        held = { lease, contents: open(), closeGuard, unlock, cancelExpiry: () => {} };
      }
      renew(lease, lifetimeMs);
      return current(lease);
    });

  async function acquire(lease: Lease | undefined, lifetimeMs: number): Promise<void> {
    const entry = await take(lease, lifetimeMs);
    // Out of turn, so that a starting job never waits for a slow scheduler.
    entry.admitted ??= guard?.admit(entry.lease.holder);
    await entry.admitted?.catch(async (error: unknown) => {
      await release(lease);
      throw error;
    });
  }

  return { acquire, renew, release, contentsOf: (lease?: Lease) => current(lease).contents, close };
}
