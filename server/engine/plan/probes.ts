import { groupBy, unique } from '../../../shared/collections.ts';
import type { FactKind } from '../../../shared/facts/index.ts';
import { ALL_COUNTERS, lastLoadsOf } from '../kit/counters.ts';
import { fabricPortsOf } from '../kit/parts.ts';
import { type Benchmark, type Cohort, isBenchmark } from '../model/check.ts';
import type { Attempt, RunSpec, Task } from '../model/run.ts';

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
  const checks = cohort.catalogue
    .checksIn(cohort.profile, cohort.spec.scope, cohort.spec.plan)
    .filter(({ requiredBy }) => requiredBy);
  return cohort.nodes.flatMap((node) => {
    const lacking = checks.filter(({ needs }) => needs.some((kind) => !cohort.factsOf(node)[kind]));
    const needs = lacking.flatMap((check) => (cohort.obstacleTo(node, check.id) ? [] : check.needs));
    const kinds = unique(needs).filter((kind) => !cohort.factsOf(node)[kind]);
    return kinds.length > 0 ? [{ kind: 'probe' as const, node, kinds }] : [];
  });
}

/**
 * Some faults show only as counters that rose under load, so they are read whenever one benchmark gives way to another.
 * At the end, when none is coming, all of them are read, also on nodes whose last benchmark was earlier.
 */
export function planCounterReadings(cohort: Cohort, coming: Benchmark | undefined): Task[] {
  return [...cohort.memo(lastLoadsOf)].flatMap(([node, load]): Task[] => {
    const last = cohort.closingProbeOf(node);
    const reading = { kind: 'probe' as const, node, check: load.task.check };
    if (!coming)
      return last?.task.last && last.round > load.round
        ? []
        : [{ ...reading, kinds: lastKindsOf(cohort, node), last: true }];
    const roundsSince = load.round - (last?.round ?? 0);
    const due =
      load.task.check === coming.id ? roundsSince >= (coming.roundsBetweenCounters ?? Infinity) : roundsSince > 0;
    return due ? [{ ...reading, kinds: cohort.catalogue.kindOf(load.task).countersOf(load.task) }] : [];
  });
}

/** The far ends are read only for a node with a port in trouble, since each reading asks a switch. */
function lastKindsOf(cohort: Cohort, node: string): FactKind[] {
  const isInTrouble = cohort.checks
    .filter(isBenchmark)
    .some(({ id }) =>
      cohort
        .outcomesOf(node, id)
        .some(({ findings }) => findings.some(({ rail, severity }) => rail !== undefined && severity !== 'warn')),
    );
  const isInfiniBand = fabricPortsOf(cohort, node).some(({ linkLayer }) => linkLayer === 'InfiniBand');
  return isInfiniBand && isInTrouble ? [...ALL_COUNTERS, 'switchPorts'] : ALL_COUNTERS;
}
