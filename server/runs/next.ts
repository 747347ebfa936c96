import type { Cohort } from '../judge/check.ts';
import { checksIn } from '../judge/checks/index.ts';
import { cohortsOf } from '../judge/cohort.ts';
import type { Attempt, Round, RunSpec, Stage, Task } from '../judge/evidence.ts';
import { planAllNodes } from './stages/all-nodes.ts';
import { type LaneGroup, planPairs, planRetest } from './stages/lanes.ts';
import { ipNetworks, rdmaRails } from './stages/links.ts';
import { planNode } from './stages/node.ts';
import { planClosingProbes, planProbes, planRequestedProbes } from './stages/probe.ts';
import { ncclRails } from './stages/rails.ts';

interface StageRow {
  stage: Stage;
  check: string;
  plan(cohort: Cohort): Task[];
}

/** The opening rounds and then the retests, for the first group of lanes that needs any. */
function pairStages(check: string, groupsOf: (cohort: Cohort) => LaneGroup[]): StageRow[] {
  const row = (stage: Stage, planGroup: typeof planPairs): StageRow => ({
    stage,
    check,
    plan: (cohort) =>
      groupsOf(cohort)
        .map((group) => planGroup(cohort, group))
        .find((tasks) => tasks.length > 0) ?? [],
  });
  return [row('pairs', planPairs), row('retest', planRetest)];
}

/** In order. A stage runs when the check that it measures for is part of the run. */
const STAGES: StageRow[] = [
  { stage: 'probe', check: 'probe', plan: planRequestedProbes },
  { stage: 'node', check: 'nccl.node', plan: planNode },
  ...pairStages('ip', ipNetworks),
  ...pairStages('rdma.write', rdmaRails),
  ...pairStages('rail', ncclRails),
  { stage: 'all-nodes', check: 'nccl.all-nodes', plan: planAllNodes },
  { stage: 'closing', check: 'load', plan: planClosingProbes },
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
