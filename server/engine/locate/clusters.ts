import { groupBy, runsOf } from '../../../shared/collections.ts';
import type { LeafOf } from './pairing.ts';

/** Fewer ports than this, all bad, may be as many faults of their own. */
export const MIN_PORTS_FOR_FABRIC = 3;

export interface Cluster {
  leaf: string | null;
  nodes: string[];
}

/**
 * Ports that have never worked and probably share the cause: a whole leaf's, all of the rail's, or, where leaves are
 * unknown, those of nodes that follow each other in name.
 */
export function clustersIn(nodes: readonly string[], leafOf: LeafOf, hasWorked: (node: string) => boolean): Cluster[] {
  const groups = !nodes.some(hasWorked)
    ? [{ leaf: null, nodes: [...nodes] }]
    : [...groupBy(nodes, leafOf)].flatMap(([leaf, own]) =>
        (leaf === null ? runsOf(own, (node) => !hasWorked(node)) : own.some(hasWorked) ? [] : [own]).map((group) => ({
          leaf,
          nodes: group,
        })),
      );
  return groups.filter((group) => group.nodes.length >= MIN_PORTS_FOR_FABRIC);
}
