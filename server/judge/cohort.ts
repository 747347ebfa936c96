import { append, groupBy } from '../../shared/collections.ts';
import { required } from '../../shared/errors.ts';
import type { FactKind, Facts } from '../../shared/facts/index.ts';
import { chooseProfile } from '../profiles/choose.ts';
import type { Profile } from '../profiles/profile.ts';
import {
  type Check,
  type CheckOutcome,
  type Cohort,
  isClear,
  outcome,
  type Subject,
  skip,
  unmeasured,
} from './check.ts';
import { CHECKS, isRequired } from './checks/index.ts';
import { noSuchProbe, probeFailure } from './checks/probe.ts';
import { type Attempt, attemptId, type MemberResult, type ProbeTask, type RunSpec } from './evidence.ts';

const CHECKS_BY_ID = new Map(CHECKS.map((check) => [check.id, check]));

export function cohortsOf(spec: RunSpec, attempts: readonly Attempt[]): Cohort[] {
  const probes = new Map<string, Attempt>();
  const closings = new Map<string, Attempt<ProbeTask>[]>();
  const facts = new Map<string, Facts>();
  for (const attempt of attempts) {
    const { task, results } = attempt;
    if (task.kind !== 'probe') continue;
    if (attempt.stage === 'closing') {
      append(closings, task.node, { ...attempt, task });
      continue;
    }
    if (!task.kinds) probes.set(task.node, attempt);
    facts.set(task.node, { ...facts.get(task.node), ...results[0]?.facts, ...unansweredIn(task, results[0]) });
  }
  const factsOf = (node: string) => facts.get(node) ?? {};

  // Equal profiles make one cohort, wherever each copy came from.
  const known = [...spec.candidates, ...spec.formerProfiles].map(({ profile }) => profile);
  const copies = groupBy(known, (profile) => JSON.stringify(profile));
  const firstCopy = new Map([...copies.values()].flatMap((group) => group.map((copy) => [copy, group[0]])));
  const former = new Map(
    spec.formerProfiles.flatMap(({ profile, nodes }) => nodes.map((node) => [node, firstCopy.get(profile)])),
  );
  const profileOf = (node: string) => spec.profile ?? chooseProfile(factsOf(node), spec.candidates, former.get(node));

  return [...groupBy(spec.nodes, profileOf)].map(([profile, nodes]) => {
    const members = new Set(nodes);
    const own = attempts.filter(({ task, results }) => task.kind !== 'probe' && members.has(results[0]?.node ?? ''));
    return createCohort({
      spec,
      profile,
      nodes,
      attempts: own,
      factsOf,
      probeOf: (node) => probes.get(node),
      closingProbesOf: (node) => closings.get(node) ?? [],
    });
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
export function cohortOfFacts(spec: RunSpec, profile: Profile, factsOf: Cohort['factsOf']): Cohort {
  return createCohort({
    spec,
    profile,
    nodes: spec.nodes,
    attempts: [],
    factsOf,
    probeOf: () => undefined,
    closingProbesOf: () => [],
  });
}

function createCohort(base: Omit<Cohort, 'closingProbeOf' | 'outcomesOf' | 'obstacleTo' | 'memo'>): Cohort {
  const analyses = new Map<unknown, unknown>();
  const judged = new Map<string, CheckOutcome[]>();
  const checkOf = (id: string) => required(CHECKS_BY_ID.get(id), `the check ${id}`);

  const cohort: Cohort = {
    ...base,
    closingProbeOf: (node) => base.closingProbesOf(node).at(-1),

    outcomesOf(node, id) {
      const key = `${node} ${id}`;
      const outcomes = judged.get(key) ?? judge(cohort, node, checkOf(id));
      judged.set(key, outcomes);
      return outcomes;
    },

    obstacleTo(node, id) {
      const { dependsOn, spoiltBy = [] } = checkOf(id);
      for (const dependency of id === 'probe' ? [] : ['probe', ...dependsOn, ...spoiltBy]) {
        const blocks = (each: CheckOutcome) =>
          spoiltBy.includes(dependency) ? each.result === 'fail' : !isClear(each);
        const bad = cohort.outcomesOf(node, dependency).filter(blocks);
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
  if (!isRequired(check, cohort.profile)) return [];
  const obstacle = cohort.obstacleTo(node, check.id);
  if (obstacle) return [unmeasured(obstacle)];

  const outcomes = askCheck(check, cohort, node);
  const probe = cohort.probeOf(node);
  for (const finding of outcomes.flatMap(({ findings }) => findings)) {
    if (probe && finding.evidence.length === 0) finding.evidence = [`attempt ${attemptId(probe)}: the probes`];
  }
  return outcomes.length > 0 ? outcomes : [unmeasured('there was nothing to judge')];
}

/** Asks the check's judge, if the facts that it needs are there. */
export function askCheck(check: Check<FactKind>, cohort: Cohort, node: string): CheckOutcome[] {
  const observed = cohort.factsOf(node);
  const lacking = check.needs.filter((kind) => observed[kind]?.value === undefined);
  const failures = lacking.map((kind) => probeFailure(kind, observed[kind]?.error));
  if (failures[0]) return [check.requiredBy ? outcome(failures) : skip(failures[0].message)];
  const facts = Object.fromEntries(check.needs.map((kind) => [kind, observed[kind]?.value]));
  return check.judge({ node, profile: cohort.profile, facts: facts as Subject<FactKind>['facts'], cohort });
}
