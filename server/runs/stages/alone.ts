import type { GpuTest } from '../../../shared/facts/gpu-tests.ts';
import type { Cohort } from '../../judge/check.ts';
import { dcgmLevelOf, needsDcgmRun } from '../../judge/checks/dcgm.ts';
import { type Task, testedNodesOf } from '../../judge/evidence.ts';
import { GPU_ANALYSES, GPU_CHECKS } from '../../judge/gpu/analysis.ts';
import { matrixSecondsOf } from '../../judge/gpu/limits.ts';
import { hasPerftest, loopbackAnalysisOf } from '../../judge/link/loopback-analysis.ts';
import type { SoloConclusion } from '../../locate/solo.ts';
import { rdmaLimits } from '../../profiles/link-limits.ts';
import { gpuMemoryOf, LINK_DEADLINE_MS, rdmaEndOf } from './links.ts';
import { wholeNode } from './nccl-tasks.ts';

const GPU_DEADLINE_MS = 60_000;
const DCGM_BEAT_MS = 30_000;

/** The nodes that a test of one node is for. A borrowed partner has passed these already. */
const nodesFor = (cohort: Cohort, check: string) =>
  testedNodesOf(cohort.spec, cohort.nodes).filter((node) => !cohort.obstacleTo(node, check));

const inDoubt = ({ state }: SoloConclusion<unknown>) => state === 'doubt';

/** Every GPU of a node runs again while one is in doubt, since heat and power depend on them all. */
export const planGpuTest =
  (test: GpuTest) =>
  (cohort: Cohort): Task[] => {
    const { conclusions, dropped } = cohort.memo(GPU_ANALYSES[test]);
    return nodesFor(cohort, GPU_CHECKS[test])
      .filter(
        (node) =>
          !dropped.has(node) &&
          [...(conclusions.get(node) ?? [])].some(([address, conclusion]) => address && inDoubt(conclusion)),
      )
      .map((node) => ({
        kind: 'gpu',
        test,
        members: [{ node, gpus: wholeNode(cohort, node).gpus }],
        seconds: matrixSecondsOf(cohort),
        deadlineMs: GPU_DEADLINE_MS,
      }));
  };

export const planDcgm = (cohort: Cohort): Task[] =>
  nodesFor(cohort, 'dcgm')
    .filter((node) => needsDcgmRun(cohort, node))
    .map((node) => ({ kind: 'dcgm', members: [{ node }], level: dcgmLevelOf(cohort), deadlineMs: DCGM_BEAT_MS }));

export function planLoopback(cohort: Cohort): Task[] {
  const { conclusions, dropped } = cohort.memo(loopbackAnalysisOf);
  const latency = cohort.spec.plan !== 'quick' || rdmaLimits.of(cohort.profile).loopback?.maxLatencyUs !== undefined;
  return nodesFor(cohort, 'rdma.loopback').flatMap((node): Task[] => {
    const rails = [...(conclusions.get(node) ?? [])].flatMap(([rail, conclusion]) => (inDoubt(conclusion) ? rail : []));
    if (rails.length === 0 || dropped.has(node) || !hasPerftest(cohort, node)) return [];
    const ports = rails.map((rail) => ({
      rail,
      ...rdmaEndOf(cohort, node, rail),
      gpuMemory: gpuMemoryOf(cohort, node, rail),
    }));
    return [{ kind: 'loopback', members: [{ node, ports }], latency, deadlineMs: LINK_DEADLINE_MS }];
  });
}
