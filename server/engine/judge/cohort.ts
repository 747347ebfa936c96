import { append, groupBy } from '../../../shared/collections.ts';
import { required } from '../../../shared/errors.ts';
import type { FactKind, Facts } from '../../../shared/facts/index.ts';
import { createSharer } from '../../../shared/sharing.ts';
import { noSuchProbe, probeFailure } from '../kit/codes.ts';
import { unlessOwed } from '../kit/debts.ts';
import { layoutsOf, lineRateGbpsOf } from '../kit/layout.ts';
import { unlessPortDown } from '../kit/port-counters.ts';
import { because, describeCause } from '../model/cause.ts';
import {
  type AnyCheck,
  type Catalogue,
  type Cohort,
  isBenchmark,
  isIncluded,
  isRequired,
  type Subject,
} from '../model/check.ts';
import { type CheckOutcome, isClear, obstacleIn, outcome, skip, unmeasured } from '../model/outcome.ts';
import type { Profile } from '../model/profile.ts';
import {
  type Attempt,
  isBenchAttempt,
  isProbe,
  type MemberResult,
  type ProbeTask,
  type RunSpec,
} from '../model/run.ts';
import { profilesOf } from './choose-profile.ts';
import type { SharedFaults } from './shared-faults.ts';
import { mayBeShared, sharedFaultsIn, toldOnce, withoutShared } from './shared-faults.ts';

/** These read only the opening probes. */
const FROM_PROBES: unknown[] = [layoutsOf, lineRateGbpsOf];

/** The cohorts as they stood when a benchmark began. They answer for every check before that one. */
export interface Settled {
  cohorts: readonly Cohort[];
  before: string;
}

export function cohortsOf(
  catalogue: Catalogue,
  spec: RunSpec,
  attempts: readonly Attempt[],
  settled?: Settled,
): Cohort[] {
  const probes = new Map<string, Attempt>();
  const closings = new Map<string, Attempt<ProbeTask>[]>();
  const facts = new Map<string, Facts>();
  for (const attempt of attempts) {
    const { task, results } = attempt;
    if (!isProbe(task)) continue;
    if (attempt.stage === 'closing') {
      append(closings, task.node, { ...attempt, task });
      continue;
    }
    if (!task.kinds) probes.set(task.node, attempt);
    facts.set(task.node, { ...facts.get(task.node), ...results[0]?.facts, ...unansweredIn(task, results[0]) });
  }
  const factsOf = (node: string) => facts.get(node) ?? {};

  return [...groupBy(spec.nodes, profilesOf(spec, probes))].map(([profile, nodes], index) => {
    const members = new Set(nodes);
    const own = attempts.filter(isBenchAttempt).filter(({ results }) => members.has(results[0]?.node ?? ''));
    const earlier = settled && {
      cohort: required(settled.cohorts[index], 'the earlier cohort'),
      before: settled.before,
    };
    return createCohort(
      {
        catalogue,
        spec,
        profile,
        nodes,
        attempts: own,
        factsOf,
        probeOf: (node) => probes.get(node),
        closingProbesOf: (node) => closings.get(node) ?? [],
      },
      earlier,
    );
  });
}

/** Facts that were asked for by name and did not come, as errors, so that they are not asked for again. */
function unansweredIn({ kinds = [] }: ProbeTask, result: MemberResult | undefined): Facts {
  const absent = kinds.filter((kind) => !result?.facts[kind]);
  const errorOf = (kind: FactKind) => ({
    cause: 'missing',
    message: result?.interruption?.message ?? noSuchProbe(kind),
  });
  return Object.fromEntries(absent.map((kind) => [kind, { error: errorOf(kind) }]));
}

/** For facts that come from no run: a saved file, or nodes that are being learnt from. */
export function cohortOfFacts(
  catalogue: Catalogue,
  spec: RunSpec,
  profile: Profile,
  factsOf: Cohort['factsOf'],
): Cohort {
  return createCohort({
    catalogue,
    spec,
    profile,
    nodes: spec.nodes,
    attempts: [],
    factsOf,
    probeOf: () => undefined,
    closingProbesOf: () => [],
  });
}

function createCohort(
  base: Omit<Cohort, 'checks' | 'closingProbeOf' | 'outcomesOf' | 'obstacleTo' | 'sharedFindings' | 'memo'>,
  earlier?: { cohort: Cohort; before: string },
): Cohort {
  const analyses = new Map<unknown, unknown>();
  const { catalogue } = base;
  const ids = catalogue.checks.map(({ id }) => id);
  const judged = new Map(ids.map((id) => [id, new Map<string, CheckOutcome[]>()]));
  const settled = new Set(earlier && ids.slice(0, Math.max(0, ids.indexOf(earlier.before))));
  const checkOf = (id: string) => required(catalogue.checkWithId(id), `the check ${id}`);

  const shared = new Map<string, SharedFaults>();
  const share = createSharer();

  function judgedAlone(node: string, id: string): CheckOutcome[] {
    const known = judged.get(id)?.get(node);
    if (known) return known;
    const own = judge(cohort, node, checkOf(id));
    const outcomes = own.every(isClear) ? share(id, own) : own;
    judged.get(id)?.set(node, outcomes);
    return outcomes;
  }

  const cohort: Cohort = {
    ...base,
    checks: checksOfRun(base),
    closingProbeOf: (node) => base.closingProbesOf(node).at(-1),

    outcomesOf(node, id) {
      if (earlier && settled.has(id)) return earlier.cohort.outcomesOf(node, id);
      const outcomes = judgedAlone(node, id);
      if (outcomes.every((each) => isClear(each) || mayBeShared(cohort, each).length === 0)) return outcomes;
      const faults = shared.get(id) ?? sharedFaultsIn(cohort, (other) => judgedAlone(other, id));
      shared.set(id, faults);
      return outcomes.map((each) => withoutShared(each, faults));
    },

    sharedFindings: () => toldOnce(ids.flatMap((id) => shared.get(id) ?? [])),

    obstacleTo(node, id) {
      const { dependsOn, spoiltBy = [] } = checkOf(id);
      for (const dependency of id === 'probe' ? [] : ['probe', ...dependsOn, ...spoiltBy]) {
        const blocks = (each: CheckOutcome) =>
          spoiltBy.includes(dependency) ? each.result === 'fail' : !isClear(each);
        const bad = cohort.outcomesOf(node, dependency).filter(blocks);
        const first = bad.find(({ findings }) => findings.length > 0) ?? bad[0];
        if (first) return obstacleIn(first);
      }
      return null;
    },

    memo<T>(analyse: (cohort: Cohort) => T): T {
      if (earlier && FROM_PROBES.includes(analyse)) return earlier.cohort.memo(analyse);
      if (!analyses.has(analyse)) analyses.set(analyse, analyse(cohort));
      return analyses.get(analyse) as T;
    },
  };
  return cohort;
}

/** With `only`: every probe's check, the named benchmarks, and those that they depend on. */
function checksOfRun({ catalogue, profile, spec }: Pick<Cohort, 'catalogue' | 'profile' | 'spec'>): AnyCheck[] {
  const { scope, plan, only } = spec;
  const checks = catalogue.checksIn(profile, scope, plan);
  if (!only) return checks;
  const wanted = new Set(only);
  for (const { id, dependsOn } of checks.toReversed())
    if (wanted.has(id)) for (const each of dependsOn) wanted.add(each);
  return checks.filter((check) => !isBenchmark(check) || wanted.has(check.id));
}

function judge(cohort: Cohort, node: string, check: AnyCheck): CheckOutcome[] {
  if (!isIncluded(check, cohort.profile)) return [];
  const obstacle = cohort.obstacleTo(node, check.id);
  if (obstacle) return [isRequired(check, cohort.profile) ? unmeasured(obstacle) : skip(describeCause(obstacle))];

  const outcomes = askCheck(check, cohort, node).map((each) =>
    isBenchmark(check) ? unlessOwed(cohort, node, check.id, unlessPortDown(cohort, node, check, each)) : each,
  );
  return outcomes.length > 0 ? outcomes : [unmeasured(because('there was nothing to judge'))];
}

/** Asks the check's judge, if the facts that it needs are there. */
export function askCheck(check: AnyCheck, cohort: Cohort, node: string): CheckOutcome[] {
  const observed = cohort.factsOf(node);
  const lacking = check.needs.filter((kind) => observed[kind]?.value === undefined);
  const failures = lacking.map((kind) => probeFailure(kind, observed[kind]?.error));
  if (failures[0]) {
    const unjudged = outcome(
      check.requiredBy ? failures : (check.withoutFacts?.(cohort.profile, failures[0].message) ?? []),
    );
    return [unjudged.findings.length > 0 ? unjudged : skip(failures[0].message)];
  }
  const facts = Object.fromEntries(check.needs.map((kind) => [kind, observed[kind]?.value]));
  return check.judge({ node, profile: cohort.profile, facts: facts as Subject<FactKind>['facts'], cohort });
}
