import type { Finding } from '../../../shared/finding.ts';
import type { SoloConclusion } from '../../locate/solo.ts';
import { isBad, isGood } from '../../locate/symptom.ts';
import { needsGpus } from '../../profiles/hardware.ts';
import { benchCodes } from '../bench/codes.ts';
import type { BenchReading } from '../bench/readings.ts';
import { barsOf, evidenceOf, shortfallDetails, symptomDetails } from '../bench/readings.ts';
import { type Cohort, defineCheck, defineCodes, outcome, skip, unmeasured } from '../check.ts';
import { ncclCodes } from '../nccl/codes.ts';
import { ncclLimits } from '../nccl/limits.ts';
import { ncclHistoryOf } from '../nccl/measurement.ts';
import { nodeAnalysisOf, nodeLimits } from '../nccl/node-analysis.ts';

const codes = defineCodes({
  'nccl.node-bandwidth': {
    meaning: "Collectives over the node's own GPUs are slow",
    remedy: 'Check the NVLinks (`nvidia-smi nvlink -s`), Fabric Manager, and whether a GPU is throttled.',
  },
});

const SUBJECT = 'collectives over its own GPUs';

export const ncclNode = defineCheck({
  id: 'nccl.node',
  summary: "Collectives over all the node's GPUs finish, with the right data, fast enough.",
  scope: 'node',
  needs: ['gpus'],
  dependsOn: ['gpu.idle', 'nccl.settings'],
  spoiltBy: ['kernel', 'gpu.memory', 'gpu.mode', 'gpu.thermal', 'gpu.fabric', 'nvlink', 'gpu.pattern', 'gpu.matrix'],
  limits: [ncclLimits, nodeLimits],
  codes: [codes, ncclCodes, benchCodes],
  requiredBy: needsGpus,
  judge({ node, facts, cohort }) {
    const conclusion = cohort.memo(nodeAnalysisOf).get(node);
    if (!conclusion || conclusion.state === 'doubt') {
      const dropped = cohort.memo(ncclHistoryOf).dropped.get(node);
      return [dropped ? outcome([dropped]) : unmeasured('the run ended before it was measured')];
    }
    const findings = findingsOf(conclusion, cohort);
    if (facts.gpus.gpus.length > 1) return [{ ...outcome(findings), ...barsOf(conclusion.readings) }];
    // One rank still shows that NCCL loads and that the GPU moves data correctly.
    return [outcome(findings, 'one GPU'), skip('a collective of one rank has no bandwidth to judge')];
  },
});

function findingsOf(
  { state, symptom, readings }: SoloConclusion<BenchReading>,
  cohort: Cohort,
): (Finding | false | null)[] {
  const evidence = evidenceOf(readings);
  const slowness = (some: typeof readings) => shortfallDetails(some, 'the node');
  if (state === 'good' || symptom === null) {
    const belowProvisional =
      readings.filter(isGood).every(({ shortfall }) => shortfall) && slowness(readings.filter(isGood));
    const message = `${readings.filter(isBad).length} of ${readings.length} ${SUBJECT} went badly`;
    return [
      belowProvisional && codes.warn('nccl.node-bandwidth', belowProvisional),
      readings.some((reading) => isBad(reading) && reading.symptom !== 'slow') &&
        benchCodes.warn('test.unsteady', { message, evidence }),
    ];
  }
  if (state !== 'guilty') {
    return [benchCodes.error('test.unsettled', symptomDetails(symptom, `some ${SUBJECT}`, readings))];
  }
  if (symptom === 'slow') {
    const details = slowness(readings.filter(isBad));
    return [details && codes.fail('nccl.node-bandwidth', { ...details, evidence })];
  }
  // A hang or an error that no node is free of may come from our settings or the site's software, not from this node.
  const someNodeIsGood = [...cohort.memo(nodeAnalysisOf).values()].some((other) => other.state === 'good');
  const finding = ncclCodes.fail(`nccl.${symptom}`, symptomDetails(symptom, SUBJECT, readings));
  return [symptom !== 'wrong-data' && !someNodeIsGood ? { ...finding, severity: 'error' } : finding];
}
