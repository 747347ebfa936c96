import { isPresent } from '../../../shared/collections.ts';
import type { Facts } from '../../../shared/facts/index.ts';
import type { Cohort } from '../check.ts';
import { railsOf } from '../rails.ts';

/** A node's facts at one moment, and the benchmark that had just ended. */
export interface Moment {
  after: string;
  facts: Facts;
}

export interface Rise {
  count: number;
  /** At how many readings. */
  steps: number;
  /** The benchmarks in which it rose. */
  during: string[];
}

type Count = number | string | null | undefined;

/** From the opening probes on. A fact that a reading left out stays as it was. */
export function momentsOf(cohort: Cohort): Map<string, Moment[]> {
  return new Map(
    cohort.nodes.map((node) => {
      const moments = [{ after: '', facts: cohort.factsOf(node) }];
      for (const { task, results } of cohort.closingProbesOf(node)) {
        const read = Object.entries(results[0]?.facts ?? {}).filter(([, observed]) => observed.value !== undefined);
        moments.push({
          after: task.check ?? 'the run',
          facts: { ...moments.at(-1)?.facts, ...Object.fromEntries(read) },
        });
      }
      return [node, moments];
    }),
  );
}

/** A counter that is unknown at either end of a benchmark, or was reset, has not risen in it. */
export function riseOf(cohort: Cohort, node: string, counterIn: (facts: Facts) => Count, except?: string): Rise {
  const rise: Rise = { count: 0, steps: 0, during: [] };
  let before: Count;
  for (const { after, facts } of cohort.memo(momentsOf).get(node) ?? []) {
    const now = counterIn(facts);
    const step = isPresent(before) && isPresent(now) ? Number(now) - Number(before) : 0;
    before = now;
    if (step <= 0 || after === except) continue;
    rise.count += step;
    rise.steps++;
    if (!rise.during.includes(after)) rise.during.push(after);
  }
  return rise;
}

export function portRiseOf(cohort: Cohort, node: string, rail: number | undefined, counter: string): Rise | undefined {
  const port = rail === undefined ? undefined : cohort.memo(railsOf).get(node)?.[rail]?.port;
  if (!port) return undefined;
  return riseOf(
    cohort,
    node,
    ({ rdma }) => rdma?.value?.ports.find(({ name }) => name === port.name)?.counters[counter],
  );
}

export const describeRise = ({ count, during }: Rise, what: string): string =>
  `${count} ${what} during ${during.join(', ')}`;
