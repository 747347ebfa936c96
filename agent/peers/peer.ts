import { z } from 'zod';
import { AgentError } from '../../shared/agent-api.ts';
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
