import { namedPart, type Part, WHOLE_NODE } from '../../engine/model/part.ts';
import { needsGpus } from '../../profiles/hardware.ts';
import { benchCodes } from '../bench/codes.ts';
import { symptomDetails } from '../bench/readings.ts';
import { type SoloPart, soloOutcome } from '../bench/solo-outcome.ts';
import { type Cohort, defineCheck, defineCodes, skip } from '../check.ts';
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

const someNodeWorks = (cohort: Cohort) =>
  [...cohort.memo(nodeAnalysisOf).values()].some(({ state }) => state === 'good');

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
  setUpBy: () => ['nccl.env', 'nccl.node.size', 'nccl.node.env'],
  chart: {
    title: 'Within a node',
    readings: (cohort) => [...cohort.memo(nodeAnalysisOf).values()].flatMap(({ readings }) => readings),
  },
  judge({ node, facts, cohort }) {
    const findingFor: SoloPart['findingFor'] = (symptom, severity, details, readings) => {
      if (symptom === 'slow') return codes.at(severity, 'nccl.node-bandwidth', details);
      // A hang or an error that no node is free of may come from our settings or the site's software.
      const isOwn = symptom === 'wrong-data' || cohort.memo(someNodeWorks);
      const { message } = symptomDetails(symptom, 'collectives over its own GPUs', readings);
      return ncclCodes.at(isOwn ? severity : 'error', `nccl.${symptom}`, { ...details, message });
    };
    const judged = (part: Part) =>
      soloOutcome(cohort.memo(nodeAnalysisOf).get(node), cohort.memo(ncclHistoryOf).dropped.get(node), {
        part,
        subject: 'the node',
        place: {},
        findingFor,
      });
    if (facts.gpus.gpus.length > 1) return [judged(WHOLE_NODE)];
    // One rank still shows that NCCL loads and that the GPU moves data correctly.
    return [judged(namedPart('one GPU')), skip('a collective of one rank has no bandwidth to judge')];
  },
});
