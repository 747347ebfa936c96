import type { Finding } from '../../shared/finding.ts';
import { atOnce, type Steps } from '../../shared/steps.ts';
import type { Profile } from '../profiles/profile.ts';
import type { CheckOutcome, Cohort } from './check.ts';
import { checksOfRun } from './checks/index.ts';
import { cohortsOf } from './cohort.ts';
import type { Attempt, RunSpec } from './evidence.ts';
import { type Fingerprint, fingerprintOf } from './fingerprint.ts';
import { withPartDetails } from './parts.ts';

export interface NodeJudgement {
  node: string;
  profile: Profile;
  fingerprint: Fingerprint;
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
      const outcomes = checks
        .flatMap(({ id }) =>
          cohort.outcomesOf(node, id).map((each) => ({
            check: id,
            ...each,
            findings: each.findings.map((finding) => withPartDetails(cohort, node, finding)),
          })),
        )
        .filter(({ result }) => !isBorrowed || result === 'fail');
      if (isBorrowed && outcomes.length === 0) continue;
      judgement.nodes.push({
        node,
        profile: cohort.profile,
        fingerprint: fingerprintOf(cohort.factsOf(node)),
        outcomes,
      });
    }
    judgement.fabric.push(...checks.flatMap((check) => check.judgeFabric?.(cohort) ?? []));
  }
  return judgement;
}
