import { unique } from '../../shared/collections.ts';
import type { FactKind } from '../../shared/facts/index.ts';
import type { PeerSpec } from '../../shared/gen/gpugate/v1/peer.ts';
import { hitchOf, type Measured } from './bench/history.ts';
import { type Attempt, attemptId, type BenchTask, type MemberResult } from './evidence.ts';
import { measureGpus } from './gpu/measurement.ts';
import { measureLoopback } from './link/loopback-analysis.ts';
import { measureLink } from './link/measurement.ts';
import { measure, ranksOf } from './nccl/measurement.ts';
import { launchBenchmarks, ncclBenchmarks, rdmaSpec } from './peer-specs.ts';

export const GPU_COUNTERS: FactKind[] = ['gpus', 'nvlink', 'bootLog'];
export const PORT_COUNTERS: FactKind[] = ['rdma', 'roce', 'bootLog'];
export const ALL_COUNTERS = unique([...GPU_COUNTERS, ...PORT_COUNTERS]);

interface TaskKind<T extends BenchTask> {
  peersOf(task: T): PeerSpec['benchmark'][];
  measure(attempt: Attempt<T>): Pick<Measured, 'usable' | 'hitches' | 'trouble' | 'values'>[];
  countersOf(task: T): FactKind[];
  listens?: boolean;
  strandsOthers?(task: T, result: MemberResult): boolean;
}

const link = {
  measure: (attempt: Parameters<typeof measureLink>[0]) => [measureLink(attempt)],
  countersOf: () => PORT_COUNTERS,
  listens: true,
};

const TASK_KINDS: { [K in BenchTask['kind']]: TaskKind<Extract<BenchTask, { kind: K }>> } = {
  nccl: {
    peersOf: (task) => (task.engine === 'nccl-tests' ? launchBenchmarks(task) : ncclBenchmarks(task)),
    measure: (attempt) => [measure(attempt)],
    countersOf: ({ members }) => (members.length === 1 ? GPU_COUNTERS : ALL_COUNTERS),
    strandsOthers: ({ engine }, result) =>
      !engine && (ranksOf(result).length === 0 || ranksOf(result).some(({ ending }) => ending !== 'finished')),
  },
  gpu: {
    peersOf({ test, seconds, members: [{ gpus }] }) {
      const ring =
        gpus.length > 1
          ? gpus.map(({ pciAddress }, index) => [pciAddress, gpus[(index + 1) % gpus.length]?.pciAddress])
          : [];
      return [{ $case: 'gpu', gpu: { test, gpus, seconds, nextGpus: Object.fromEntries(ring) } }];
    },
    measure: measureGpus,
    countersOf: ({ test }) => (test === 'copies' ? GPU_COUNTERS : ['gpus', 'bootLog']),
  },
  dcgm: {
    peersOf: ({ level }) => [{ $case: 'dcgm', dcgm: { level } }],
    measure: (attempt) => [measureDcgm(attempt)],
    countersOf: () => GPU_COUNTERS,
  },
  loopback: {
    peersOf: ({ members: [{ ports }], latency }) => [
      { $case: 'loopback', loopback: { ports: ports.map((end) => rdmaSpec(end, false, latency)) } },
    ],
    measure: measureLoopback,
    countersOf: () => PORT_COUNTERS,
  },
  rdma: {
    ...link,
    peersOf: ({ members, latency }) =>
      members.map((end, index) => ({ $case: 'rdma', rdma: rdmaSpec(end, index === 0, latency) })),
  },
  'cross-rail': {
    ...link,
    peersOf: ({ members }) =>
      members.map((end, index) => ({ $case: 'rdma', rdma: { ...rdmaSpec(end, index === 0, true), reachOnly: true } })),
  },
  incast: {
    ...link,
    peersOf: ({ members }) =>
      members.map((end, index) => ({
        $case: 'incast',
        incast: {
          rdma: rdmaSpec(end, index === 0, false),
          senders: members.length - 1,
          senderIndex: Math.max(0, index - 1),
        },
      })),
  },
  ip: {
    ...link,
    peersOf: ({ members, throughput, latency, mtuBytes }) =>
      members.map(({ address }, index) => ({
        $case: 'ip',
        ip: { listens: index === 0, address: address ?? '', throughput, latency, mtuBytes: mtuBytes ?? 0 },
      })),
  },
};

export const kindOf = ({ kind }: BenchTask): TaskKind<BenchTask> => TASK_KINDS[kind];

/** One account of any benchmark's attempt, with a value for each GPU or port where it has several. Null for a probe. */
export function measureAttempt(attempt: Attempt): Measured | null {
  const { task } = attempt;
  if (task.kind === 'probe') return null;
  const parts = kindOf(task).measure({ ...attempt, task });
  return {
    ...parts[0],
    id: attemptId(attempt),
    attempt: { ...attempt, task },
    nodes: attempt.results.map(({ node }) => node),
    usable: parts.every(({ usable }) => usable),
    hitches: parts.flatMap(({ hitches }) => hitches),
    trouble: parts.find(({ trouble }) => trouble)?.trouble ?? null,
    values: parts.flatMap(({ values }) => values),
  };
}

function measureDcgm({ results }: Attempt): Pick<Measured, 'usable' | 'hitches' | 'trouble' | 'values'> {
  const { value, error } = results[0]?.facts.dcgm ?? {};
  const hitches = results.flatMap((result) => hitchOf(result, () => error?.message ?? value?.runtimeError));
  const failed = value?.tests.filter(({ status }) => status === 'fail').map(({ name }) => name) ?? [];
  return {
    usable: hitches.length === 0,
    hitches,
    trouble: failed.length > 0 ? { symptom: 'error', detail: `failed: ${failed.join(', ')}` } : null,
    values: [],
  };
}
