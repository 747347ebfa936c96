import type { LimitFunction } from 'p-limit';
import { z } from 'zod';
import { AgentError } from '../../shared/agent-api.ts';
import { every } from '../../shared/clock.ts';
import type { PeerProgress } from '../../shared/gen/gpugate/v1/agent.ts';
import type { Fact } from '../../shared/gen/gpugate/v1/fact.ts';
import type { AgentConfig } from '../config.ts';
import type { Host } from '../host/host.ts';
import type { WorkerPool } from './worker-pool.ts';

export interface PeerContext {
  name: string;
  host: Host;
  config: AgentConfig;
  /** Where the server reaches this node, and so where other nodes most likely can. */
  address: string | null;
  workers: WorkerPool;
  /** Runs one launch of srun at a time, since each takes its nodes whole. */
  inTurn: LimitFunction;
  round: number;
  /** Aborts when the peer is cancelled or its lease ends. */
  signal: AbortSignal;
}

/** One node's part in a benchmark, ready to run once. */
export interface Peer {
  rendezvous: Buffer;
  run(rendezvous: Buffer, deadlineMs: number, onProgress: (progress: PeerProgress) => void): Promise<Fact>;
}

export type Prepared = { peer: Peer; failure?: undefined } | { peer?: undefined; failure: Fact };

export function validated<S extends z.ZodType>(schema: S, spec: unknown): z.output<S> {
  const result = schema.safeParse(spec);
  if (!result.success)
    throw new AgentError('invalid', `the agent refused the benchmark: ${z.prettifyError(result.error)}`);
  return result.data;
}

/** For a tool that shows no progress of its own, and has its own deadline. */
export async function beating<T>(
  { host }: PeerContext,
  deadlineMs: number,
  onProgress: (progress: PeerProgress) => void,
  work: Promise<T>,
): Promise<T> {
  const stop = every(host.clock, deadlineMs, () => onProgress({ stepsDone: 0, stepsTotal: 1 }));
  return work.finally(stop);
}

/** A peer that needs no rendezvous of its own. */
export const readyToRun = (run: Peer['run']): Prepared => ({ peer: { rendezvous: Buffer.alloc(0), run } });
