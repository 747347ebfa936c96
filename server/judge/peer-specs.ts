import { WIRE_COLLECTIVES } from '../../shared/collectives.ts';
import type { PeerSpec, RdmaSpec } from '../../shared/gen/gpugate/v1/peer.ts';
import { sum } from '../../shared/stats.ts';
import type { NcclTask, RdmaEnd } from '../judge/evidence.ts';

export const rdmaSpec = (
  { port, gidIndex, trafficClass, serviceLevel, gpuMemory }: RdmaEnd,
  listens: boolean,
  latency: boolean,
): RdmaSpec => ({
  listens,
  port,
  gidIndex: gidIndex ?? undefined,
  latency,
  trafficClass,
  serviceLevel,
  gpuMemory,
  reachOnly: false,
});

const collectivesOf = ({ steps, warmupIterations, iterations, settings }: NcclTask) => ({
  steps: steps.map(({ collective, sizeBytes }) => ({ collective: WIRE_COLLECTIVES[collective], sizeBytes })),
  warmupIterations,
  iterations,
  settings,
});

export function ncclBenchmarks(task: NcclTask): PeerSpec['benchmark'][] {
  const shared = {
    ...collectivesOf(task),
    rankCount: sum(task.members.map(({ gpus }) => gpus.length)),
    loadSeconds: task.loadSeconds ?? 0,
  };
  let nextRank = 0;
  return task.members.map(({ gpus, ports }) => {
    const firstRank = nextRank;
    nextRank += gpus.length;
    return { $case: 'nccl', nccl: { ...shared, gpus, ports, firstRank } };
  });
}

export function launchBenchmarks(task: NcclTask): PeerSpec['benchmark'][] {
  const hosts = task.members.map(({ node, ports, gpuIndex }) => ({ name: node, ports, gpuIndex }));
  return task.members.map(({ gpus }, index) => ({
    $case: 'ncclTests',
    ncclTests: { ...collectivesOf(task), hosts: index === 0 ? hosts : [], ranksPerHost: gpus.length },
  }));
}
