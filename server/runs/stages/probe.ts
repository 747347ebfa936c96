import { groupBy, unique } from '../../../shared/collections.ts';
import type { Cohort } from '../../judge/check.ts';
import { checksIn } from '../../judge/checks/index.ts';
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

/** The probes that run only on request, once the first ones have shown which profile asks for them. */
export function planRequestedProbes(cohort: Cohort): Task[] {
  const checks = checksIn(cohort.profile, cohort.spec.scope, cohort.spec.plan).filter(({ requiredBy }) => requiredBy);
  return cohort.nodes.flatMap((node) => {
    const lacking = checks.filter(({ needs }) => needs.some((kind) => !cohort.factsOf(node)[kind]));
    const needs = lacking.flatMap((check) => (cohort.obstacleTo(node, check.id) ? [] : check.needs));
    const kinds = unique(needs).filter((kind) => !cohort.factsOf(node)[kind]);
    return kinds.length > 0 ? [{ kind: 'probe' as const, node, kinds }] : [];
  });
}
