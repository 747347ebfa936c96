import { required } from '../../../shared/errors.ts';
import type { Facts } from '../../../shared/facts/index.ts';
import type { Finding } from '../../../shared/finding.ts';
import { equipmentOf } from '../kit/fabric-ports.ts';
import { railsOn } from '../kit/layout.ts';
import { withPartDetails } from '../kit/parts.ts';
import type { Catalogue, Cohort } from '../model/check.ts';
import type { Equipment, Rail } from '../model/layout.ts';
import type { CheckOutcome } from '../model/outcome.ts';
import type { Profile } from '../model/profile.ts';
import { type Attempt, attemptId, probeAttempt, type RunSpec } from '../model/run.ts';
import { cohortsOf } from './cohort.ts';
import { type Component, componentsOf } from './fingerprint.ts';

export interface NodeJudgement {
  node: string;
  profile: Profile;
  components: Component[];
  equipment?: Equipment;
  outcomes: (CheckOutcome & { check: string })[];
}

export interface Judgement {
  nodes: NodeJudgement[];
  fabric: Finding[];
  /** With their analyses already worked out. */
  cohorts: Cohort[];
}

export function judgeRun(catalogue: Catalogue, spec: RunSpec, attempts: readonly Attempt[]): Judgement {
  const cohorts = cohortsOf(catalogue, spec, attempts);
  const nodes = cohorts.flatMap((cohort) => judgeNodes(cohort, cohort.nodes));
  return { nodes, fabric: cohorts.flatMap(judgeFabric), cohorts };
}

export function judgeNodes(cohort: Cohort, nodes: readonly string[]): NodeJudgement[] {
  const borrowed = new Set(cohort.spec.borrowed);
  return nodes.flatMap((node) => {
    const judged = judgementOf(cohort, node, cohort.probeOf(node));
    if (!borrowed.has(node)) return judged;
    const outcomes = judged.outcomes.filter(({ result }) => result === 'fail');
    return outcomes.length > 0 ? { ...judged, outcomes } : [];
  });
}

/** Once its nodes have been judged, which is how the faults that they share are found. */
export const judgeFabric = (cohort: Cohort): Finding[] => [
  ...cohort.sharedFindings(),
  ...cohort.checks.flatMap((check) => check.judgeFabric?.(cohort) ?? []),
];

/** A finding that cites nothing else rests on the probes, where those are an attempt of a run. */
function judgementOf(cohort: Cohort, node: string, probes?: Attempt): NodeJudgement {
  const cited = (finding: Finding): Finding =>
    probes && finding.evidence.length === 0
      ? { ...finding, evidence: [`attempt ${attemptId(probes)}: the probes`] }
      : finding;
  const outcomes = cohort.checks.flatMap(({ id }) =>
    cohort.outcomesOf(node, id).map((each) => ({
      check: id,
      ...each,
      findings: each.findings.map((finding) => withPartDetails(cohort, node, cited(finding))),
    })),
  );
  const facts = cohort.factsOf(node);
  return { node, profile: cohort.profile, components: componentsOf(facts), equipment: equipmentOf(facts), outcomes };
}

/** Judges one node's probes as a run would, among whatever neighbours were read with it. */
export function judgeProbes(
  catalogue: Catalogue,
  spec: RunSpec,
  node: string,
  factsByNode: ReadonlyMap<string, Facts>,
): NodeJudgement & { rails: Rail[] } {
  const attempts = [...factsByNode].map(([each, facts], index) => probeAttempt(each, facts, index));
  const probesOnly = { ...spec, scope: 'probes' as const };
  const cohort = required(
    cohortsOf(catalogue, probesOnly, attempts).find(({ nodes }) => nodes.includes(node)),
    `the cohort of ${node}`,
  );
  return { ...judgementOf(cohort, node), rails: railsOn(cohort, node) };
}
