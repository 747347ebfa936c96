import type { Finding } from '../../../shared/finding.ts';
import type { Cohort } from '../model/check.ts';
import { namedPart } from '../model/part.ts';
import { type Counted, momentsOf } from './counters.ts';
import { gpuFindings } from './gpu-counters.ts';
import { kernelFindings } from './kernel-events.ts';
import { portFindings } from './port-counters.ts';

/** The part that holds what the ports counted while no run was watching. */
export const BETWEEN_RUNS = namedPart('ports between runs');

/** What the readings so far hold against the node, apart from its kernel log. */
export const counterFindings = (cohort: Cohort, node: string): Counted[] => [
  ...gpuFindings(cohort, node),
  ...portFindings(cohort, node),
];

export function newKernelFindings(cohort: Cohort, node: string): Finding[] {
  const after = cohort.memo(momentsOf).get(node)?.at(-1)?.facts ?? {};
  const known = new Set(cohort.factsOf(node).bootLog?.value?.events.map((event) => JSON.stringify(event)));
  return kernelFindings(
    (after.bootLog?.value?.events ?? []).filter((event) => !known.has(JSON.stringify(event))),
    after,
  );
}
