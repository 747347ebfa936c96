import type * as rpc from './gen/gpugate/v1/agent.ts';
import type { Fact } from './gen/gpugate/v1/fact.ts';

/** `confirm` tells the agent the gate's present answer. An agent that is too old for that has none. */
export type Heartbeat = rpc.WatchResponse & { confirm?(answer: string): void };

/** An agent as the runner sees it, whether over gRPC or in the same process. Calls reject with AgentError. */
export interface Agent {
  describe(): Promise<rpc.DescribeResponse>;
  probe(request: rpc.ProbeRequest): Promise<rpc.ProbeResponse>;
  acquireLease(request: rpc.AcquireLeaseRequest): Promise<void>;
  renewLease(request: rpc.RenewLeaseRequest): Promise<void>;
  releaseLease(request: rpc.ReleaseLeaseRequest): Promise<void>;
  preparePeer(request: rpc.PreparePeerRequest): Promise<rpc.PreparePeerResponse>;
  runPeer(request: rpc.RunPeerRequest, onProgress: (progress: rpc.PeerProgress) => void): Promise<Fact>;
  cancelPeer(request: rpc.CancelPeerRequest): Promise<void>;
  /** Resolves when the signal aborts, and rejects when the agent is lost. */
  watch(onHeartbeat: (heartbeat: Heartbeat) => void, signal: AbortSignal): Promise<void>;
  setGate(request: rpc.SetGateRequest): Promise<void>;
  markRepair(): Promise<void>;
  drain(request: rpc.DrainRequest): Promise<rpc.DrainResponse>;
  undrain(request: rpc.UndrainRequest): Promise<void>;
}

/** Each reason, and the gRPC status code that carries it. */
export const AGENT_ERROR_CODES = { invalid: 3, busy: 9, 'lease-lost': 10, internal: 13, unreachable: 14 } as const;
export type AgentErrorReason = keyof typeof AGENT_ERROR_CODES;

export class AgentError extends Error {
  readonly reason: AgentErrorReason;

  constructor(reason: AgentErrorReason, message: string) {
    super(message);
    this.reason = reason;
  }
}

/** Room for the compressed logs of eight ranks, or a whole kernel log. */
export const MAX_MESSAGE_BYTES = 64 * 2 ** 20;
