import type { Cohort } from '../../judge/check.ts';
import { roundsIn, type Task } from '../../judge/evidence.ts';
import { burnInAnalysisOf, burnInLimits, burnInShapeOf } from '../../judge/nccl/burn-in-analysis.ts';
import { circlePairs } from '../../locate/pairing.ts';
import { bytesOf } from '../../profiles/profile.ts';
import { ncclTask, wholeNode } from './nccl-tasks.ts';

/** Whole nodes in pairs that change every round, so that the fabric is loaded and a bad collective can be put down to one node. */
export function planBurnIn(cohort: Cohort): Task[] {
  const nodes = [...cohort.memo(burnInAnalysisOf)];
  const running = nodes.flatMap(([node, { state }]) => (state === 'running' ? node : []));
  const round = roundsIn(cohort.attempts, 'burn-in');
  const groups: string[][] = circlePairs(running, round).map((pair) => [...pair]);
  const paired = new Set(groups.flat());
  const odd = running.find((node) => !paired.has(node));
  if (odd && groups[0]) groups[0].push(odd);
  else if (odd) {
    const done = nodes.flatMap(([node, { state }]) => (state === 'done' ? node : []));
    const borrowed = cohort.nodes.filter(
      (node) => cohort.spec.borrowed?.includes(node) && !cohort.obstacleTo(node, 'burn-in'),
    );
    const spare = [...done, ...borrowed];
    groups.push([odd, ...spare.slice(round % Math.max(1, spare.length)).slice(0, 1)]);
  }

  const steps = [{ collective: 'all_reduce' as const, sizeBytes: bytesOf(burnInLimits.of(cohort.profile).size) }];
  return groups.map((group) => ({
    ...ncclTask(
      cohort,
      group.map((node) => wholeNode(cohort, node)),
      steps,
    ),
    engine: undefined,
    warmupIterations: 0,
    iterations: 5,
    loadSeconds: burnInShapeOf(cohort).roundSeconds,
  }));
}
