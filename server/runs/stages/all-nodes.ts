import type { Cohort } from '../../judge/check.ts';
import type { Task } from '../../judge/evidence.ts';
import { allNodesAnalysisOf, allNodesLimits } from '../../judge/nccl/all-nodes-analysis.ts';
import { ncclTask, stepsOf, wholeNode } from './nccl-tasks.ts';

/** Every surviving node together, and smaller groups while a fault is being narrowed down. */
export function planAllNodes(cohort: Cohort): Task[] {
  const { next, group } = cohort.memo(allNodesAnalysisOf);
  const limits = allNodesLimits.of(cohort.profile).allNodes;
  return next.map((nodes) => {
    // A limit on small messages needs the sweep in the smaller groups too.
    const steps = stepsOf(cohort, limits, nodes.length === group.length || limits.maxP99Us !== undefined);
    return ncclTask(
      cohort,
      nodes.map((node) => wholeNode(cohort, node)),
      steps,
      limits.env,
    );
  });
}
