import { AgentError } from '../../shared/agent-api.ts';
import type * as rpc from '../../shared/gen/gpugate/v1/agent.ts';
import { prepareNccl } from './nccl.ts';
import type { Peer, PeerContext } from './peer.ts';
import { createWorkerPool } from './worker-pool.ts';

/** The peers and workers of one lease. */
export function createSession(node: Pick<PeerContext, 'name' | 'host' | 'config' | 'address'>) {
  const workers = createWorkerPool(node.host, node.config);
  const peers = new Map<
    string,
    { controller: AbortController; gpus: string[]; ready?: Peer; running?: Promise<unknown> }
  >();

  /** The peer stays known, since a cancel can overtake the call to run it, which must then end as cancelled too. */
  async function cancel(peerId: string): Promise<void> {
    const entry = peers.get(peerId);
    entry?.controller.abort();
    await entry?.running?.catch(() => {});
  }

  return {
    cancel,

    async prepare({ peerId, spec }: rpc.PreparePeerRequest): Promise<rpc.PreparePeerResponse> {
      if (!spec?.benchmark) throw new AgentError('invalid', 'this agent does not know that benchmark; upgrade it');
      const gpus = spec.benchmark.nccl.gpus.map((gpu) => gpu.pciAddress);
      // A peer that the server gave up on, without its cancel arriving, must not keep its GPUs.
      for (const [id, other] of peers) {
        if (id !== peerId && !other.gpus.some((gpu) => gpus.includes(gpu))) continue;
        await cancel(id);
        peers.delete(id);
      }
      const controller = new AbortController();
      const preparing = prepareNccl(spec.benchmark.nccl, {
        ...node,
        workers,
        round: spec.round,
        signal: controller.signal,
      });
      const entry = { controller, gpus, running: preparing };
      peers.set(peerId, entry);
      const { peer, failure } = await preparing;
      if (peers.get(peerId) === entry) peers.set(peerId, { controller, gpus, ready: peer });
      return { rendezvous: peer?.rendezvous ?? Buffer.alloc(0), failure };
    },

    async run(
      { peerId, rendezvous, deadlineMs }: rpc.RunPeerRequest,
      onProgress: (progress: rpc.PeerProgress) => void,
    ) {
      const entry = peers.get(peerId);
      if (!entry?.ready) throw new AgentError('invalid', `peer ${peerId} is not prepared`);
      const running = entry.ready.run(rendezvous, deadlineMs, onProgress);
      Object.assign(entry, { ready: undefined, running });
      return running.finally(() => peers.get(peerId) === entry && peers.delete(peerId));
    },

    async close(): Promise<void> {
      for (const { controller } of peers.values()) controller.abort();
      await workers.close();
    },
  };
}
