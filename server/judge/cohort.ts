import { groupBy } from '../../shared/collections.ts';
import { required } from '../../shared/errors.ts';
import type { FactKind } from '../../shared/facts/index.ts';
import { chooseProfile } from '../profiles/choose.ts';
import { type Check, type CheckOutcome, type Cohort, isClear, outcome, type Subject, unmeasured } from './check.ts';
import { CHECKS, isRequired } from './checks/index.ts';
import { probeFailure } from './checks/probe.ts';
import { type Attempt, attemptId, type RunSpec } from './evidence.ts';

const CHECKS_BY_ID = new Map(CHECKS.map((check) => [check.id, check]));

export function cohortsOf(spec: RunSpec, attempts: readonly Attempt[]): Cohort[] {
  const probes = new Map<string, Attempt>();
  for (const attempt of attempts) if (attempt.task.kind === 'probe') probes.set(attempt.task.node, attempt);

  // Equal profiles make one cohort, wherever each copy came from.
  const known = [...spec.candidates, ...spec.formerProfiles].map(({ profile }) => profile);
  const copies = groupBy(known, (profile) => JSON.stringify(profile));
  const firstCopy = new Map([...copies.values()].flatMap((group) => group.map((copy) => [copy, group[0]])));
  const former = new Map(
    spec.formerProfiles.flatMap(({ profile, nodes }) => nodes.map((node) => [node, firstCopy.get(profile)])),
  );
  const profileOf = (node: string) =>
    spec.profile ?? chooseProfile(probes.get(node)?.results[0]?.facts ?? {}, spec.candidates, former.get(node));

  return [...groupBy(spec.nodes, profileOf)].map(([profile, nodes]) => {
    const members = new Set(nodes);
    const own = attempts.filter(({ task, results }) => task.kind !== 'probe' && members.has(results[0]?.node ?? ''));
    return createCohort({ spec, profile, nodes, attempts: own, probeOf: (node) => probes.get(node) });
  });
}

function createCohort(base: Pick<Cohort, 'spec' | 'profile' | 'nodes' | 'attempts' | 'probeOf'>): Cohort {
  const analyses = new Map<unknown, unknown>();
  const judged = new Map<string, CheckOutcome[]>();
  const checkOf = (id: string) => required(CHECKS_BY_ID.get(id), `the check ${id}`);

  const cohort: Cohort = {
    ...base,
    factsOf: (node) => base.probeOf(node)?.results[0]?.facts ?? {},

    outcomesOf(node, id) {
      const key = `${node} ${id}`;
      const outcomes = judged.get(key) ?? judge(cohort, node, checkOf(id));
      judged.set(key, outcomes);
      return outcomes;
    },

    obstacleTo(node, id) {
      for (const dependency of ['probe', ...checkOf(id).dependsOn]) {
        const bad = dependency === id ? [] : cohort.outcomesOf(node, dependency).filter((each) => !isClear(each));
        const finding = bad.flatMap(({ findings }) => findings).find(({ severity }) => severity !== 'warn');
        if (bad.length > 0) return finding ? `not tested because of ${finding.code}` : (bad[0]?.reason ?? 'not tested');
      }
      return null;
    },

    memo<T>(analyse: (cohort: Cohort) => T): T {
      if (!analyses.has(analyse)) analyses.set(analyse, analyse(cohort));
      return analyses.get(analyse) as T;
    },
  };
  return cohort;
}

function judge(cohort: Cohort, node: string, check: Check<FactKind>): CheckOutcome[] {
  const { profile } = cohort;
  if (!isRequired(check, profile)) return [];
  const obstacle = cohort.obstacleTo(node, check.id);
  if (obstacle) return [unmeasured(obstacle)];

  const observed = cohort.factsOf(node);
  const lacking = check.needs.filter((kind) => observed[kind]?.value === undefined);
  // The values of the kinds that it needs, all of which are there once nothing is lacking.
  const facts = Object.fromEntries(
    check.needs.map((kind) => [kind, observed[kind]?.value]),
  ) as Subject<FactKind>['facts'];
  const outcomes =
    lacking.length > 0
      ? [outcome(lacking.map((kind) => probeFailure(kind, observed[kind]?.error)))]
      : check.judge({ node, profile, facts, cohort });

  const probe = cohort.probeOf(node);
  for (const finding of outcomes.flatMap(({ findings }) => findings)) {
    if (probe && finding.evidence.length === 0) finding.evidence = [`attempt ${attemptId(probe)}: the probes`];
  }
  return outcomes.length > 0 ? outcomes : [unmeasured('there was nothing to judge')];
}
