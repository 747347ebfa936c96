import pLimit from 'p-limit';
import { AgentError } from '../../shared/agent-api.ts';
import type * as rpc from '../../shared/gen/gpugate/v1/agent.ts';
import type { PeerSpec } from '../../shared/gen/gpugate/v1/peer.ts';
import { prepareDcgm } from './dcgm.ts';
import { prepareGpuTest } from './gpu-test.ts';
import { prepareHostMemory } from './host-memory.ts';
import { prepareIncast } from './incast.ts';
import { prepareIp } from './ip.ts';
import { prepareLoopback } from './loopback.ts';
import { prepareNccl } from './nccl.ts';
import { prepareNcclTests } from './nccl-tests.ts';
import type { Peer, PeerContext, Prepared } from './peer.ts';
import { prepareRdma } from './rdma.ts';
import { prepareSite } from './site.ts';
import { prepareStorage } from './storage.ts';
import { prepareTraining } from './training.ts';
import { createWorkerPool } from './worker-pool.ts';

type Benchmark = NonNullable<PeerSpec['benchmark']>;

function prepareBenchmark(benchmark: Benchmark, context: PeerContext): Promise<Prepared> {
  switch (benchmark.$case) {
    case 'nccl':
      return prepareNccl(benchmark.nccl, context);
    case 'ncclTests':
      return prepareNcclTests(benchmark.ncclTests, context);
    case 'gpu':
      return prepareGpuTest(benchmark.gpu, context);
    case 'dcgm':
      return prepareDcgm(benchmark.dcgm, context);
    case 'ip':
      return prepareIp(benchmark.ip, context);
    case 'rdma':
      return prepareRdma(benchmark.rdma, context);
    case 'loopback':
      return prepareLoopback(benchmark.loopback, context);
    case 'incast':
      return prepareIncast(benchmark.incast, context);
    case 'hostMemory':
      return prepareHostMemory(benchmark.hostMemory, context);
    case 'storage':
      return prepareStorage(benchmark.storage, context);
    case 'training':
      return prepareTraining(benchmark.training, context);
    case 'site':
      return prepareSite(benchmark.site, context);
  }
}

const gpusIn = (benchmark: Benchmark) =>
  benchmark.$case === 'nccl' ? benchmark.nccl.gpus : benchmark.$case === 'gpu' ? benchmark.gpu.gpus : [];

/** The peers and workers of one lease. */
export function createSession(node: Pick<PeerContext, 'name' | 'host' | 'config' | 'address'>) {
  const workers = createWorkerPool(node.host, node.config);
  const inTurn = pLimit(1);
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
      const { benchmark, round } = spec;
      const gpus = gpusIn(benchmark).map((gpu) => gpu.pciAddress);
      // A peer that the server gave up on, without its cancel arriving, must not keep its GPUs.
      for (const [id, other] of peers) {
        if (id !== peerId && !other.gpus.some((gpu) => gpus.includes(gpu))) continue;
        await cancel(id);
        peers.delete(id);
      }
      const controller = new AbortController();
      const preparing = prepareBenchmark(benchmark, { ...node, workers, inTurn, round, signal: controller.signal });
      const entry = { controller, gpus, running: preparing };
      peers.set(peerId, entry);
      const { peer, failure } = await preparing;
      // Whatever it had started before it failed ends here.
      if (failure) controller.abort();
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
      // A tool that is given time to end, such as dcgmi, holds the GPUs until it has.
      await Promise.all([...[...peers.keys()].map(cancel), workers.close()]);
    },
  };
}
