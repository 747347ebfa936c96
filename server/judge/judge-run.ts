import type { Finding } from '../../shared/finding.ts';
import type { Profile } from '../profiles/profile.ts';
import type { CheckOutcome } from './check.ts';
import { checksIn } from './checks/index.ts';
import { cohortsOf } from './cohort.ts';
import type { Attempt, RunSpec } from './evidence.ts';
import { type Fingerprint, fingerprintOf } from './fingerprint.ts';

export interface NodeJudgement {
  node: string;
  profile: Profile;
  fingerprint: Fingerprint;
  outcomes: (CheckOutcome & { check: string })[];
}

export interface Judgement {
  nodes: NodeJudgement[];
  fabric: Finding[];
}

export function judgeRun(spec: RunSpec, attempts: readonly Attempt[]): Judgement {
  const judgement: Judgement = { nodes: [], fabric: [] };
  for (const cohort of cohortsOf(spec, attempts)) {
    const checks = checksIn(cohort.profile, spec.scope, spec.plan);
    for (const node of cohort.nodes) {
      judgement.nodes.push({
        node,
        profile: cohort.profile,
        fingerprint: fingerprintOf(cohort.factsOf(node)),
        outcomes: checks.flatMap(({ id }) => cohort.outcomesOf(node, id).map((each) => ({ check: id, ...each }))),
      });
    }
    judgement.fabric.push(...checks.flatMap((check) => check.judgeFabric?.(cohort) ?? []));
  }
  return judgement;
}
