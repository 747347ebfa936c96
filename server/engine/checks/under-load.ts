import { agentCodes, loadCodes, portCodes, probeFailure } from '../kit/codes.ts';
import { BETWEEN_RUNS, counterFindings, newKernelFindings } from '../kit/counter-findings.ts';
import { lastLoadsOf, momentsOf } from '../kit/counters.ts';
import { debtOf } from '../kit/debts.ts';
import { because } from '../model/cause.ts';
import { defineCheck } from '../model/check.ts';
import { isClear, type MaybeFinding, outcome, skip, unmeasured } from '../model/outcome.ts';
import { namedPart } from '../model/part.ts';
import { attemptId } from '../model/run.ts';

export const underLoad = defineCheck({
  id: 'load',
  summary: 'The benchmarks caused no memory, link or kernel errors, by a reading of the counters after each.',
  scope: 'node',
  needs: [],
  dependsOn: [],
  limits: [],
  codes: [loadCodes, portCodes],

  judge({ node, cohort }) {
    const loadedInRound = cohort.memo(lastLoadsOf).get(node)?.round;
    if (loadedInRound === undefined) return [skip('no benchmark ran')];
    const closing = cohort.closingProbeOf(node);
    const result = closing?.results[0];
    if (!closing || !result) return [unmeasured(because('the run ended before the counters were read again'))];

    const before = cohort.factsOf(node);
    // A reading in between that failed is made up for by the last, which reads everything.
    const gaps = result.interruption
      ? [agentCodes.error('agent.unreachable', { message: result.interruption.message })]
      : (closing.task.kinds ?? []).map(
          (kind) => before[kind]?.value && !result.facts[kind]?.value && probeFailure(kind, result.facts[kind]?.error),
        );
    const evidence = `attempt ${attemptId(closing)}: the probes after the benchmarks`;
    const citing = (finding: MaybeFinding) => finding && { ...finding, evidence: [...finding.evidence, evidence] };
    // Apart from the rest, since only a fatal event needs a reboot to clear.
    const logged = outcome([...newKernelFindings(cohort, node), ...gaps].map(citing), namedPart('kernel log'));
    const bootId = cohort.memo(momentsOf).get(node)?.at(-1)?.facts.bootLog?.value?.bootId ?? undefined;
    const counted = counterFindings(cohort, node);
    // A failure clears only when the benchmark that showed it has run again.
    const figure = counted.find(({ finding, during }) => finding.severity === 'fail' && during)?.during;
    const figures = Object.fromEntries(
      cohort.closingProbesOf(node).map(({ task }) => [task.check ?? '', { value: 1, heldTo: [] }]),
    );
    // What live health held against its ports is lifted by a run in which they count nothing.
    const isOwed = debtOf(cohort, node, 'load', BETWEEN_RUNS);
    const counters = outcome([...gaps, ...counted.map(({ finding }) => finding)].map(citing));
    return [
      { ...counters, figures, ...(figure && { bar: { figure, basis: 'profile' as const, value: 1 } }) },
      { ...logged, bootId },
      ...(isOwed && isClear(counters)
        ? [{ ...outcome([], BETWEEN_RUNS), figures: { ...figures, load: { value: 1, heldTo: [] } } }]
        : []),
    ];
  },
});
