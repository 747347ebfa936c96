import { atOnce, type Steps } from '../../shared/steps.ts';
import type { Cohort } from '../judge/check.ts';
import { cohortsOf } from '../judge/cohort.ts';
import type { Attempt, Round, RunSpec } from '../judge/evidence.ts';
import { planCounterReadings } from './stages/counters.ts';
import { BENCHMARKS, benchmarksIn } from './stages/index.ts';
import { planProbes, planRequestedProbes } from './stages/probe.ts';

/** The next round, or null at the end. It is pure, so resuming a run is calling it again. */
export const next = (spec: RunSpec, attempts: readonly Attempt[]): Round | null => atOnce(planning(spec, attempts));

export function* planning(spec: RunSpec, attempts: readonly Attempt[]): Steps<Round | null> {
  const index = attempts.reduce((last, { round }) => Math.max(last, round), -1) + 1;
  const probes = planProbes(spec, attempts);
  if (probes.length > 0) return { index, stage: 'probe', tasks: probes };

  const cohorts = planningCohortsOf(spec, attempts);
  const requested = cohorts.flatMap(planRequestedProbes);
  if (requested.length > 0) return { index, stage: 'probe', tasks: requested };

  const coming = yield* nextBenchmark(cohorts, currentCheckIn(attempts));
  const readings = cohorts.flatMap((cohort) => planCounterReadings(cohort, coming?.check ?? null));
  if (readings.length > 0) return { index, stage: 'closing', tasks: readings };
  if (!coming) settledCohorts.delete(spec);
  return (
    coming && { index, stage: coming.stage, tasks: coming.tasks.map((task) => ({ ...task, check: coming.check })) }
  );
}

const currentCheckIn = (attempts: readonly Attempt[]) =>
  attempts.findLast(({ task }) => task.kind !== 'probe')?.task.check;

/** By run, and by the last attempt that they hold. An attempt never changes. */
const settledCohorts = new WeakMap<RunSpec, Map<Attempt, Cohort[]>>();

/** A benchmark that is over is taken as it then stood, so that a round costs only the analysis of its own. */
function planningCohortsOf(spec: RunSpec, attempts: readonly Attempt[]): Cohort[] {
  const before = currentCheckIn(attempts);
  const start = attempts.findIndex(({ task }) => task.check === before);
  const last = attempts[start - 1];
  if (!before || !last) return cohortsOf(spec, attempts);
  const known = settledCohorts.get(spec) ?? new Map<Attempt, Cohort[]>();
  settledCohorts.set(spec, known);
  const cohorts = known.get(last) ?? planningCohortsOf(spec, attempts.slice(0, start));
  known.set(last, cohorts);
  return cohortsOf(spec, attempts, { cohorts, before });
}

function* nextBenchmark(cohorts: readonly Cohort[], current: string | undefined) {
  for (const benchmark of BENCHMARKS.slice(
    Math.max(
      0,
      BENCHMARKS.findIndex(({ check }) => check === current),
    ),
  )) {
    const asking = cohorts.filter((cohort) => cohort.memo(benchmarksIn).includes(benchmark));
    for (const cohort of asking) for (const node of cohort.nodes) yield void cohort.obstacleTo(node, benchmark.check);
    for (const { stage, plan } of benchmark.stages) {
      yield;
      const tasks = asking.flatMap(plan);
      if (tasks.length > 0) return { check: benchmark.check, stage, tasks };
    }
  }
  return null;
}
