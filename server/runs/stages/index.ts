import type { GpuTest } from '../../../shared/facts/gpu-tests.ts';
import type { Cohort } from '../../judge/check.ts';
import { dcgmLevelOf } from '../../judge/checks/dcgm.ts';
import { checksOfRun } from '../../judge/checks/index.ts';
import type { Stage, Task } from '../../judge/evidence.ts';
import { GPU_CHECKS } from '../../judge/gpu/analysis.ts';
import { matrixSecondsOf } from '../../judge/gpu/limits.ts';
import { measuredNetworksOf } from '../../judge/link/ip-lanes.ts';
import { burnInShapeOf } from '../../judge/nccl/burn-in-analysis.ts';
import { fabricPortsOf } from '../../judge/parts.ts';
import { OPENING_ROUNDS } from '../../locate/opening.ts';
import { fabricPortCount } from '../../profiles/hardware.ts';
import { planAllNodes } from './all-nodes.ts';
import { planDcgm, planGpuTest, planLoopback } from './alone.ts';
import { planBurnIn } from './burn-in.ts';
import { type LaneGroup, planPairs, planRetest } from './lanes.ts';
import { ipNetworks, planCrossRail, planIncast, rdmaRails } from './links.ts';
import { planNode } from './node.ts';
import { ncclRails } from './rails.ts';

export interface Benchmark {
  /** It runs when this check is part of the run. */
  check: string;
  /** In order. The first that has tasks gives the next round. */
  stages: { stage: Stage; plan(cohort: Cohort): Task[] }[];
  /** What it runs on the nodes, besides the agent. */
  tools?(cohort: Cohort): string[];
  /** A rough guess for healthy nodes, from the tools' own durations. 0 where it would not run. */
  seconds(cohort: Cohort): number;
}

/** The opening rounds and then the retests, for the first group of lanes that needs any. */
function pairStages(groupsOf: (cohort: Cohort) => LaneGroup[]): Benchmark['stages'] {
  const first = (planGroup: typeof planPairs) => (cohort: Cohort) =>
    groupsOf(cohort)
      .map(planGroup)
      .find((tasks) => tasks.length > 0) ?? [];
  return [
    { stage: 'pairs', plan: first(planPairs) },
    { stage: 'retest', plan: first(planRetest) },
  ];
}

const WORKER_START_SECONDS = 5;
const DCGM_SECONDS = [10, 180, 1500, 6000];
const perftest = () => ['ib_write_bw', 'ib_write_lat'];
const ncclTools = ({ spec }: Cohort) => [spec.engine === 'nccl-tests' ? 'nccl-tests' : 'libnccl'];
const gpusIn = (cohort: Cohort) => cohort.factsOf(cohort.nodes[0] ?? '').gpus?.value?.gpus.length ?? 1;
const isRoce = (cohort: Cohort) =>
  cohort.nodes.length > 2 && fabricPortsOf(cohort, cohort.nodes[0] ?? '')[0]?.linkLayer === 'Ethernet';
/** With one round of retests, for passing dips. */
const pairRounds = ({ spec, nodes }: Cohort) =>
  1 + (spec.pairs === 'all' ? nodes.length - 1 : OPENING_ROUNDS[spec.plan]);
const gpuTest = (test: GpuTest) => ({
  check: GPU_CHECKS[test],
  stages: [{ stage: 'gpu' as const, plan: planGpuTest(test) }],
});

/** In the order that they run: each layer before those that rest on it. */
export const BENCHMARKS: Benchmark[] = [
  { ...gpuTest('memory'), seconds: () => WORKER_START_SECONDS + 2 },
  { ...gpuTest('copies'), seconds: (cohort) => 2 * gpusIn(cohort) },
  { ...gpuTest('matrix'), tools: () => ['libcublas'], seconds: (cohort) => 2 + matrixSecondsOf(cohort) },
  {
    check: 'dcgm',
    stages: [{ stage: 'dcgm', plan: planDcgm }],
    tools: () => ['dcgmi'],
    seconds: (cohort) => DCGM_SECONDS[dcgmLevelOf(cohort) - 1] ?? 0,
  },
  {
    check: 'rdma.loopback',
    stages: [{ stage: 'loopback', plan: planLoopback }],
    tools: perftest,
    seconds: ({ profile, spec }) => fabricPortCount(profile) * (spec.plan === 'quick' ? 5 : 6),
  },
  {
    check: 'nccl.node',
    stages: [{ stage: 'node', plan: planNode }],
    tools: ncclTools,
    seconds: ({ spec }) => WORKER_START_SECONDS + (spec.plan === 'quick' ? 10 : 15),
  },
  {
    check: 'ip',
    stages: pairStages(ipNetworks),
    tools: () => ['ping', 'iperf3'],
    seconds: (cohort) => 9 * pairRounds(cohort) * measuredNetworksOf(cohort.profile).length,
  },
  { check: 'rdma.write', stages: pairStages(rdmaRails), tools: perftest, seconds: (cohort) => 11 * pairRounds(cohort) },
  {
    check: 'rail',
    stages: pairStages(ncclRails),
    tools: ncclTools,
    seconds: (cohort) => WORKER_START_SECONDS + 2 * pairRounds(cohort),
  },
  { check: 'rdma.cross-rail', stages: [{ stage: 'pairs', plan: planCrossRail }], tools: perftest, seconds: () => 2 },
  {
    check: 'roce.incast',
    stages: [{ stage: 'incast', plan: planIncast }],
    tools: perftest,
    seconds: (cohort) => (isRoce(cohort) ? 25 : 0),
  },
  {
    check: 'nccl.all-nodes',
    stages: [{ stage: 'all-nodes', plan: planAllNodes }],
    tools: ncclTools,
    seconds: ({ nodes }) => 20 + Math.round(nodes.length / 16),
  },
  {
    check: 'burn-in',
    stages: [{ stage: 'burn-in', plan: planBurnIn }],
    tools: () => ['libnccl', 'libcublas'],
    seconds: (cohort) => burnInShapeOf(cohort).seconds,
  },
];

export const benchmarksIn = ({ profile, spec }: Cohort): Benchmark[] => {
  const asked = new Set(checksOfRun(profile, spec).map(({ id }) => id));
  return BENCHMARKS.filter(({ check }) => asked.has(check));
};
