import type { FactKind } from '../../shared/facts/index.ts';
import type { Finding } from '../../shared/finding.ts';
import { atOnce, type Steps } from '../../shared/steps.ts';
import type { Profile } from '../profiles/profile.ts';
import type { Check, CheckOutcome, Cohort } from './check.ts';
import { checksOfRun } from './checks/index.ts';
import { cohortsOf } from './cohort.ts';
import { type Attempt, attemptId, type RunSpec } from './evidence.ts';
import { type Component, componentsOf } from './fingerprint.ts';
import { withPartDetails } from './parts.ts';

export interface NodeJudgement {
  node: string;
  profile: Profile;
  components: Component[];
  outcomes: (CheckOutcome & { check: string })[];
}

export interface Judgement {
  nodes: NodeJudgement[];
  fabric: Finding[];
  /** With their analyses already worked out. */
  cohorts?: Cohort[];
}

export const judgeRun = (spec: RunSpec, attempts: readonly Attempt[]): Judgement => atOnce(judging(spec, attempts));

export function* judging(spec: RunSpec, attempts: readonly Attempt[]): Steps<Judgement> {
  const cohorts = cohortsOf(spec, attempts);
  const judgement: Judgement = { nodes: [], fabric: [], cohorts };
  for (const cohort of cohorts) {
    const checks = checksOfRun(cohort.profile, spec);
    // Check by check, so that no step has more than one benchmark's analysis to work out.
    for (const { id } of checks) for (const node of cohort.nodes) yield void cohort.outcomesOf(node, id);
    for (const node of cohort.nodes) {
      yield;
      const isBorrowed = spec.borrowed?.includes(node);
      const judged = judgementOf(cohort, node, checks, cohort.probeOf(node));
      const outcomes = judged.outcomes.filter(({ result }) => !isBorrowed || result === 'fail');
      if (isBorrowed && outcomes.length === 0) continue;
      judgement.nodes.push({ ...judged, outcomes });
    }
    judgement.fabric.push(...checks.flatMap((check) => check.judgeFabric?.(cohort) ?? []));
  }
  return judgement;
}

/** A finding that cites nothing else rests on the probes, where those are an attempt of a run. */
export function judgementOf(
  cohort: Cohort,
  node: string,
  checks: readonly Check<FactKind>[],
  probes?: Attempt,
): NodeJudgement {
  const cited = (finding: Finding): Finding =>
    probes && finding.evidence.length === 0
      ? { ...finding, evidence: [`attempt ${attemptId(probes)}: the probes`] }
      : finding;
  const outcomes = checks.flatMap(({ id }) =>
    cohort.outcomesOf(node, id).map((each) => ({
      check: id,
      ...each,
      findings: each.findings.map((finding) => withPartDetails(cohort, node, cited(finding))),
    })),
  );
  return { node, profile: cohort.profile, components: componentsOf(cohort.factsOf(node)), outcomes };
}
