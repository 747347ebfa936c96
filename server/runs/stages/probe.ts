import { groupBy } from '../../../shared/collections.ts';
import type { Attempt, RunSpec, Task } from '../../judge/evidence.ts';

const MAX_TRIES = 2;

/** Every node, and once more any whose agent did not answer. */
export function planProbes(spec: RunSpec, attempts: readonly Attempt[]): Task[] {
  const probes = attempts.filter(({ stage }) => stage === 'probe').flatMap(({ results }) => results);
  const tries = groupBy(probes, ({ node }) => node);
  return spec.nodes.flatMap((node) => {
    const own = tries.get(node) ?? [];
    return own.length < MAX_TRIES && own.every(({ interruption }) => interruption)
      ? [{ kind: 'probe' as const, node }]
      : [];
  });
}
