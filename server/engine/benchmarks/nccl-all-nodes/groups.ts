import { groupBy, range } from '../../../../shared/collections.ts';
import { attemptsAt } from '../../kit/attempts.ts';
import type { NodeSet } from '../../kit/nccl/group-test.ts';
import { ncclKind } from '../../kit/nccl/kind.ts';
import { wholeNode } from '../../kit/nccl/task.ts';
import type { Cohort } from '../../model/check.ts';

/** With a limit below this, an even split could leave a node by itself. */
export const MIN_NODES_A_GROUP = 4;
/**
 * A ring leaves a leaf once for each stretch, so few long ones load the uplinks as all nodes would. The number is odd,
 * so that their ends fall inside leaves and pods.
 */
const STRETCHES_A_GROUP = 7;

/** The fewest groups of at most `size`, and even. They take stretches in turn, so each reaches across the fleet. */
export function spreadOver<T>(nodes: readonly T[], size: number): T[][] {
  const shareOf = (total: number, parts: number, part: number) =>
    Math.floor((total * (part + 1)) / parts) - Math.floor((total * part) / parts);
  const groups = range(Math.ceil(nodes.length / size)).map((): T[] => []);
  let taken = 0;
  for (const stretch of range(STRETCHES_A_GROUP))
    for (const [index, group] of groups.entries()) {
      const end = taken + shareOf(shareOf(nodes.length, groups.length, index), STRETCHES_A_GROUP, stretch);
      group.push(...nodes.slice(taken, end));
      taken = end;
    }
  return groups;
}

/** Those that the stage began with. Making them anew when a node drops out would waste all that they have shown. */
function firstGroupsIn(cohort: Cohort): string[][] | null {
  const attempts = attemptsAt(ncclKind, cohort).filter(({ stage }) => stage === 'all-nodes');
  const first = attempts.filter(({ round }) => round === attempts[0]?.round).map(({ task }) => task);
  if (first.length === 0 || first.some(({ group }) => group?.count !== first.length)) return null;
  return first
    .sort((a, b) => (a.group?.number ?? 0) - (b.group?.number ?? 0))
    .map(({ members }) => members.map(({ node }) => node));
}

/** All the survivors as one set or, if they have more GPUs than `maxRanks`, as several that run at the same time. */
export function allNodesSetsOf(cohort: Cohort, survivors: string[], maxRanks: number): NodeSet[] {
  const mostGpus = () => Math.max(1, ...new Set(survivors.map((node) => wholeNode(cohort, node).gpus.length)));
  const groups =
    firstGroupsIn(cohort) ?? spreadOver(survivors, Math.max(MIN_NODES_A_GROUP, Math.floor(maxRanks / mostGpus())));
  const count = groups.length;
  if (count < 2) return [{ name: 'the group', nodes: survivors }];
  const numbers = new Map(groups.flatMap((group, index) => group.map((node) => [node, index + 1] as const)));
  // Under another profile than the run's, nodes survive that were in no group.
  return [...groupBy(survivors, (node) => numbers.get(node))]
    .map(([number, nodes]) =>
      number ? { name: `group ${number}/${count}`, nodes, mark: { number, count } } : { name: 'the rest', nodes },
    )
    .sort((a, b) => (a.mark?.number ?? 0) - (b.mark?.number ?? 0));
}
