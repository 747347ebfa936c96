import { WIRE_COLLECTIVES } from '../../../../shared/collectives.ts';
import { sum } from '../../../../shared/stats.ts';
import type { Cohort, Peer } from '../../model/check.ts';
import { attemptsAt, defineTaskKind, type History, historyOf } from '../attempts.ts';
import { ALL_COUNTERS, GPU_COUNTERS } from '../counters.ts';
import { ncclCodes } from './findings.ts';
import { measureNccl, NCCL_METRICS, ranksOf } from './measure.ts';
import type { NcclTask } from './task.ts';

export const WORKER_START_SECONDS = 5;

export const ncclTools = ({ spec }: Cohort): string[] => [spec.engine === 'nccl-tests' ? 'nccl-tests' : 'libnccl'];

export const ncclKind = defineTaskKind<NcclTask>({
  kind: 'nccl',
  metrics: NCCL_METRICS,
  peersOf: (task) => (task.engine === 'nccl-tests' ? launchPeersOf(task) : workerPeersOf(task)),
  measure: (attempt) => [measureNccl(attempt)],
  toolError: (details) => ncclCodes.error('nccl.worker', details),
  countersOf: ({ members, loadSeconds }) => (members.length === 1 && !loadSeconds ? GPU_COUNTERS : ALL_COUNTERS),
  strandsOthers({ engine }, result) {
    const ranks = ranksOf(result);
    return !engine && (ranks.length === 0 || ranks.some(({ ending }) => ending !== 'finished'));
  },
});

/** One for all the stages but the burn-in and the rack, since a worker that cannot start in one cannot in the next. */
export const ncclHistoryOf = (cohort: Cohort): History<NcclTask> =>
  historyOf(
    ncclKind,
    attemptsAt(ncclKind, cohort).filter(({ task }) => task.loadSeconds === undefined && !task.overNvlink),
  );

const collectivesOf = ({ steps, warmupIterations, iterations, settings }: NcclTask) => ({
  steps: steps.map(({ collective, sizeBytes }) => ({ collective: WIRE_COLLECTIVES[collective], sizeBytes })),
  warmupIterations,
  iterations,
  settings,
});

function workerPeersOf(task: NcclTask): Peer[] {
  const shared = {
    ...collectivesOf(task),
    rankCount: sum(task.members.map(({ gpus }) => gpus.length)),
    loadSeconds: task.loadSeconds ?? 0,
    load: task.load,
  };
  let nextRank = 0;
  return task.members.map(({ gpus, ports }) => {
    const firstRank = nextRank;
    nextRank += gpus.length;
    return { $case: 'nccl', nccl: { ...shared, gpus, ports, firstRank } };
  });
}

function launchPeersOf(task: NcclTask): Peer[] {
  const hosts = task.members.map(({ node, ports, gpuIndex }) => ({ name: node, ports, gpuIndex }));
  return task.members.map(({ gpus }, index) => ({
    $case: 'ncclTests',
    ncclTests: { ...collectivesOf(task), hosts: index === 0 ? hosts : [], ranksPerHost: gpus.length },
  }));
}
