import { WIRE_COLLECTIVES } from '../../shared/collectives.ts';
import type { PeerSpec, RdmaSpec } from '../../shared/gen/gpugate/v1/peer.ts';
import { sum } from '../../shared/stats.ts';
import type { BenchTask, NcclTask, RdmaEnd } from '../judge/evidence.ts';

/** Each member's part in a task, as it is sent. */
export function benchmarksOf(task: BenchTask): PeerSpec['benchmark'][] {
  switch (task.kind) {
    case 'nccl':
      return task.engine === 'nccl-tests' ? launchBenchmarks(task) : ncclBenchmarks(task);
    case 'gpu':
      return task.members.map(({ gpus }) => {
        const ring =
          gpus.length > 1
            ? gpus.map(({ pciAddress }, index) => [pciAddress, gpus[(index + 1) % gpus.length]?.pciAddress])
            : [];
        return {
          $case: 'gpu',
          gpu: { test: task.test, gpus, seconds: task.seconds, nextGpus: Object.fromEntries(ring) },
        };
      });
    case 'dcgm':
      return [{ $case: 'dcgm', dcgm: { level: task.level } }];
    case 'loopback':
      return [
        {
          $case: 'loopback',
          loopback: { ports: task.members[0].ports.map((end) => rdmaSpec(end, false, task.latency)) },
        },
      ];
    case 'rdma':
      return task.members.map((end, index) => ({ $case: 'rdma', rdma: rdmaSpec(end, index === 0, task.latency) }));
    case 'cross-rail':
      return task.members.map((end, index) => ({
        $case: 'rdma',
        rdma: { ...rdmaSpec(end, index === 0, true), reachOnly: true },
      }));
    case 'incast':
      return task.members.map((end, index) => ({
        $case: 'incast',
        incast: {
          rdma: rdmaSpec(end, index === 0, false),
          senders: task.members.length - 1,
          senderIndex: Math.max(0, index - 1),
        },
      }));
    case 'ip':
      return task.members.map(({ address }, index) => ({
        $case: 'ip',
        ip: {
          listens: index === 0,
          address: address ?? '',
          throughput: task.throughput,
          latency: task.latency,
          mtuBytes: task.mtuBytes ?? 0,
        },
      }));
  }
}

const rdmaSpec = (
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

function ncclBenchmarks(task: NcclTask): PeerSpec['benchmark'][] {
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

function launchBenchmarks(task: NcclTask): PeerSpec['benchmark'][] {
  const hosts = task.members.map(({ node, ports, gpuIndex }) => ({ name: node, ports, gpuIndex }));
  return task.members.map(({ gpus }, index) => ({
    $case: 'ncclTests',
    ncclTests: { ...collectivesOf(task), hosts: index === 0 ? hosts : [], ranksPerHost: gpus.length },
  }));
}
