import type { Cohort } from '../../judge/check.ts';
import type { Task } from '../../judge/evidence.ts';
import { ncclHistoryOf } from '../../judge/nccl/measurement.ts';
import { nodeAnalysisOf, nodeLimits } from '../../judge/nccl/node-analysis.ts';
import { ncclTask, stepsOf, wholeNode } from './nccl-tasks.ts';

/** NCCL over each node's own GPUs, repeated until it is settled. */
export function planNode(cohort: Cohort): Task[] {
  const { dropped } = cohort.memo(ncclHistoryOf);
  return [...cohort.memo(nodeAnalysisOf)].flatMap(([node, { state, readings }]) => {
    if (state !== 'doubt' || dropped.has(node) || cohort.obstacleTo(node, 'nccl.node')) return [];
    const sweep = cohort.spec.plan !== 'quick' && readings.length === 0;
    const limits = nodeLimits.of(cohort.profile).node;
    return ncclTask(cohort, [wholeNode(cohort, node)], stepsOf(cohort, limits, sweep), limits.env);
  });
}
