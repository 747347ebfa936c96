import type { Cohort } from '../judge/check.ts';
import { checksIn } from '../judge/checks/index.ts';
import { cohortsOf } from '../judge/cohort.ts';
import type { Attempt, Round, RunSpec, Stage, Task } from '../judge/evidence.ts';
import { planAllNodes } from './stages/all-nodes.ts';
import { planNode } from './stages/node.ts';
import { planPairs, planRetest } from './stages/pairs.ts';
import { planProbes, planRequestedProbes } from './stages/probe.ts';

/** In order. A stage runs when the check that it measures for is part of the run. */
const STAGES: { stage: Stage; check: string; plan(cohort: Cohort): Task[] }[] = [
  { stage: 'probe', check: 'probe', plan: planRequestedProbes },
  { stage: 'node', check: 'nccl.node', plan: planNode },
  { stage: 'pairs', check: 'rail', plan: planPairs },
  { stage: 'retest', check: 'rail', plan: planRetest },
  { stage: 'all-nodes', check: 'nccl.all-nodes', plan: planAllNodes },
];

/** The next round, or null at the end. It is pure, so resuming a run is calling it again. */
export function next(spec: RunSpec, attempts: readonly Attempt[]): Round | null {
  const index = attempts.reduce((last, { round }) => Math.max(last, round), -1) + 1;
  const probes = planProbes(spec, attempts);
  if (probes.length > 0) return { index, stage: 'probe', tasks: probes };

  const cohorts = cohortsOf(spec, attempts);
  for (const { stage, check, plan } of STAGES) {
    const asking = cohorts.filter(({ profile }) =>
      checksIn(profile, spec.scope, spec.plan).some(({ id }) => id === check),
    );
    const tasks = asking.flatMap(plan);
    if (tasks.length > 0) return { index, stage, tasks };
  }
  return null;
}
