import { isPresent, unique } from '../../../shared/collections.ts';
import type { FactKind, Facts } from '../../../shared/facts/index.ts';
import type { RdmaPort } from '../../../shared/facts/rdma.ts';
import type { Finding } from '../../../shared/finding.ts';
import type { Cohort } from '../model/check.ts';
import type { Attempt, BenchTask } from '../model/run.ts';
import { railsOn } from './layout.ts';

export const GPU_COUNTERS: FactKind[] = ['gpus', 'nvlink', 'bootLog'];
export const PORT_COUNTERS: FactKind[] = ['rdma', 'roce', 'bootLog'];
export const ALL_COUNTERS = unique([...GPU_COUNTERS, ...PORT_COUNTERS]);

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

export function portRiseOf(
  cohort: Cohort,
  node: string,
  rail: number | undefined,
  counter: string,
  except?: string,
): Rise | undefined {
  const port = rail === undefined ? undefined : railsOn(cohort, node)[rail]?.port;
  if (!port) return undefined;
  return riseOf(
    cohort,
    node,
    ({ rdma }) => rdma?.value?.ports.find(({ name }) => name === port.name)?.counters[counter],
    except,
  );
}

/** From the first reading to the last, and one at least. */
export const minutesOn = (cohort: Cohort, node: string): number =>
  Math.max(1, ((cohort.closingProbeOf(node)?.endedAtMs ?? 0) - (cohort.probeOf(node)?.startedAtMs ?? 0)) / 60_000);
export const hoursOn = (cohort: Cohort, node: string): number => Math.max(1, minutesOn(cohort, node) / 60);

/** A finding, and the benchmark that has to run again to clear it. */
export interface Counted {
  finding: Finding;
  during?: string;
}

export const describeRise = ({ count, during }: Rise, what: string): string =>
  `${count} ${what} during ${during.join(', ')}`;

/** The last benchmark that really ran on each node. */
export function lastLoadsOf({ attempts }: Cohort): Map<string, Attempt<BenchTask>> {
  const loads = new Map<string, Attempt<BenchTask>>();
  for (const attempt of attempts)
    for (const { node, interruption } of attempt.results) if (!interruption) loads.set(node, attempt);
  return loads;
}

export const ratePerSecond = (count: number, elapsedMs: number): number =>
  Number(((count * 1000) / elapsedMs).toPrecision(4));

/** The readings at which a port that the probes had found active was not, each with the benchmark before it. */
export function outagesOn(cohort: Cohort, node: string, rail: number): { after: string; port: RdmaPort }[] {
  const { name, state } = railsOn(cohort, node)[rail]?.port ?? {};
  return (state === 'ACTIVE' ? (cohort.memo(momentsOf).get(node) ?? []) : []).flatMap(({ after, facts }) => {
    const port = facts.rdma?.value?.ports.find((each) => each.name === name);
    return port?.state && port.state !== 'ACTIVE' ? { after, port } : [];
  });
}
