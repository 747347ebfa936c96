import { cohortsOf } from '../judge/cohort.ts';
import type { Catalogue, Cohort } from '../model/check.ts';
import { type Attempt, isProbe, type Round, type RunSpec } from '../model/run.ts';
import { planCounterReadings, planProbes, planRequestedProbes } from './probes.ts';

/** The next round, or null at the end. It is pure, so resuming a run is calling it again. */
export function next(catalogue: Catalogue, spec: RunSpec, attempts: readonly Attempt[]): Round | null {
  const index = attempts.reduce((last, { round }) => Math.max(last, round), -1) + 1;
  const probes = planProbes(spec, attempts);
  if (probes.length > 0) return { index, stage: 'probe', tasks: probes };

  const cohorts = planningCohortsOf(catalogue, spec, attempts);
  const requested = cohorts.flatMap(planRequestedProbes);
  if (requested.length > 0) return { index, stage: 'probe', tasks: requested };

  const coming = nextBenchmark(catalogue, cohorts, currentCheckIn(attempts));
  const readings = cohorts.flatMap((cohort) => planCounterReadings(cohort, coming?.benchmark));
  if (readings.length > 0) return { index, stage: 'closing', tasks: readings };
  if (!coming) settledCohorts.delete(spec);
  return (
    coming && {
      index,
      stage: coming.stage,
      tasks: coming.tasks.map((task) => ({ ...task, check: coming.benchmark.id })),
    }
  );
}

const currentCheckIn = (attempts: readonly Attempt[]) => attempts.findLast(({ task }) => !isProbe(task))?.task.check;

/** By run, and by the last attempt that they hold. An attempt never changes. */
const settledCohorts = new WeakMap<RunSpec, Map<Attempt, Cohort[]>>();

/** A benchmark that is over is taken as it then stood, so that a round costs only the analysis of its own. */
function planningCohortsOf(catalogue: Catalogue, spec: RunSpec, attempts: readonly Attempt[]): Cohort[] {
  const before = currentCheckIn(attempts);
  const start = attempts.findIndex(({ task }) => task.check === before);
  const last = attempts[start - 1];
  if (!before || !last) return cohortsOf(catalogue, spec, attempts);
  const known = settledCohorts.get(spec) ?? new Map<Attempt, Cohort[]>();
  settledCohorts.set(spec, known);
  const cohorts = known.get(last) ?? planningCohortsOf(catalogue, spec, attempts.slice(0, start));
  known.set(last, cohorts);
  return cohortsOf(catalogue, spec, attempts, { cohorts, before });
}

function nextBenchmark({ benchmarks }: Catalogue, cohorts: readonly Cohort[], current: string | undefined) {
  const reached = benchmarks.findIndex(({ id }) => id === current);
  for (const benchmark of benchmarks.slice(Math.max(0, reached))) {
    const asking = cohorts.filter((cohort) => cohort.checks.includes(benchmark));
    for (const { stage, plan } of benchmark.stages) {
      const tasks = asking.flatMap(plan);
      if (tasks.length > 0) return { benchmark, stage, tasks };
    }
  }
  return null;
}
