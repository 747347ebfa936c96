import { WIRE_COLLECTIVES } from '../../shared/collectives.ts';
import type { PeerSpec } from '../../shared/gen/gpugate/v1/peer.ts';
import { sum } from '../../shared/stats.ts';
import type { BenchTask, NcclTask } from '../judge/evidence.ts';

/** Each member's part in a task, as it is sent. */
export function benchmarksOf(task: BenchTask): PeerSpec['benchmark'][] {
  if (task.kind === 'nccl') return ncclBenchmarks(task);
  if (task.kind === 'rdma') {
    return task.members.map(({ port, gidIndex }, index) => ({
      $case: 'rdma',
      rdma: { listens: index === 0, port, gidIndex: gidIndex ?? undefined, latency: task.latency },
    }));
  }
  const { throughput, latency, mtuBytes } = task;
  return task.members.map(({ address }, index) => ({
    $case: 'ip',
    ip: { listens: index === 0, address: address ?? '', throughput, latency, mtuBytes: mtuBytes ?? 0 },
  }));
}

function ncclBenchmarks({ members, steps, warmupIterations, iterations, settings }: NcclTask): PeerSpec['benchmark'][] {
  const rankCount = sum(members.map(({ gpus }) => gpus.length));
  const wireSteps = steps.map(({ collective, sizeBytes }) => ({ collective: WIRE_COLLECTIVES[collective], sizeBytes }));
  let nextRank = 0;
  return members.map(({ gpus, ports }) => {
    const nccl = {
      gpus,
      ports,
      firstRank: nextRank,
      rankCount,
      steps: wireSteps,
      warmupIterations,
      iterations,
      settings,
    };
    nextRank += gpus.length;
    return { $case: 'nccl', nccl };
  });
}
