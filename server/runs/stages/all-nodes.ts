import type { Cohort } from '../../judge/check.ts';
import type { Task } from '../../judge/evidence.ts';
import { allNodesAnalysisOf, allNodesLimits } from '../../judge/nccl/all-nodes-analysis.ts';
import { ncclTask, stepsOf, wholeNode } from './nccl-tasks.ts';

/** Every surviving node together, and smaller groups while a fault is being narrowed down. */
export function planAllNodes(cohort: Cohort): Task[] {
  const { next, group } = cohort.memo(allNodesAnalysisOf);
  return next.map((nodes) => {
    const steps = stepsOf(cohort, allNodesLimits.of(cohort.profile).allNodes, nodes.length === group.length);
    return ncclTask(
      cohort,
      nodes.map((node) => wholeNode(cohort, node)),
      steps,
    );
  });
}
