import { AgentError } from '../../shared/agent-api.ts';
import type { Gpu } from '../../shared/gen/gpugate/v1/peer.ts';
import type { AgentConfig } from '../config.ts';
import { cublasCandidates } from '../config.ts';
import type { GpuWorker, Host, WorkerEnd } from '../host/host.ts';

/** CUDA starts slowly on eight GPUs at once without persistence mode. */
const OPEN_DEADLINE_MS = 90_000;

export interface PooledWorker {
  gpu: Gpu;
  worker: GpuWorker;
  /** How the worker's start ended. */
  opened: WorkerEnd;
  /** What NCCL prints only once a process, such as the ports that it found. Null until its first communicator. */
  startupLog: string | null;
}

export type WorkerPool = ReturnType<typeof createWorkerPool>;

/** One warm worker per GPU. NCCL reads its environment once, so another environment means another worker. */
export function createWorkerPool(host: Host, config: AgentConfig) {
  const slots = new Map<string, { key: string; worker: GpuWorker; pooled: Promise<PooledWorker> }>();
  let closed = false;

  async function open(
    worker: GpuWorker,
    gpu: Gpu,
    withNccl: boolean,
    signal: AbortSignal,
    previous?: GpuWorker,
  ): Promise<PooledWorker> {
    await previous?.kill();
    const cpus = await host.files.read(`/sys/bus/pci/devices/${gpu.pciAddress}/local_cpulist`);
    const opened = await worker.request(
      {
        type: 'open',
        ...gpu,
        ncclLibrary: withNccl ? config.nccl.library : null,
        cublasLibraries: cublasCandidates(config),
        cpuList: cpus.value?.toString().trim() ?? null,
        memoryShare: config.test.sharedGpu ? 0.05 : 0.95,
        steadilyWrong: config.test.steadilyWrong,
      },
      { deadlineMs: OPEN_DEADLINE_MS, signal },
    );
    return { gpu, worker, opened, startupLog: null };
  }

  /** For tools that want the GPUs to themselves. */
  async function clear(): Promise<void> {
    await Promise.all([...slots.values()].map(({ worker }) => worker.kill()));
  }

  return {
    /** With no environment, the worker does not load NCCL. */
    get(gpu: Gpu, env: Record<string, string> | null, signal: AbortSignal): Promise<PooledWorker> {
      if (closed) throw new AgentError('lease-lost', 'the lease has ended');
      const key = JSON.stringify([gpu.uuid, env && Object.entries(env).sort()]);
      const slot = slots.get(gpu.pciAddress);
      if (slot?.key === key && slot.worker.isAlive()) return slot.pooled;
      const worker = host.startWorker(env ?? {});
      const pooled = open(worker, gpu, env !== null, signal, slot?.worker);
      slots.set(gpu.pciAddress, { key, worker, pooled });
      return pooled;
    },

    clear,

    close(): Promise<void> {
      closed = true;
      return clear();
    },
  };
}
