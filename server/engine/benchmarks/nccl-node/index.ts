import { z } from 'zod';
import { groupsOf } from '../../../../shared/collections.ts';
import { COLLECTIVES } from '../../../../shared/collectives.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { benchCodes } from '../../kit/codes.ts';
import { ncclCodes } from '../../kit/nccl/findings.ts';
import { ncclHistoryOf, ncclKind, ncclTools, WORKER_START_SECONDS } from '../../kit/nccl/kind.ts';
import { collectiveFloors, collectiveLimits, ncclLimits, withoutNvls } from '../../kit/nccl/limits.ts';
import { lacksNvls, mostHaveNvls } from '../../kit/nccl/measure.ts';
import { ncclTaskOf, stepsOf, wholeNode } from '../../kit/nccl/task.ts';
import { partTest } from '../../kit/part-test.ts';
import { type Fault, symptomDetails } from '../../kit/readings.ts';
import { type Cohort, defineBenchmark } from '../../model/check.ts';
import { needsGpus } from '../../model/hardware.ts';
import { defineCodes, skip } from '../../model/outcome.ts';
import { namedPart, WHOLE_NODE } from '../../model/part.ts';
import { defineLimits, type Profile } from '../../model/profile.ts';
import type { Limit } from '../../model/reading.ts';
export const nodeLimits = defineLimits('nccl', { node: z.strictObject(collectiveLimits(COLLECTIVES)).prefault({}) });

export const nodeFloors = (profile: Profile): Limit[] =>
  collectiveFloors(profile, 'nccl.node.minBusbwGBps', nodeLimits.of(profile).node.minBusbwGBps);

const codes = defineCodes({
  'nccl.node-bandwidth': {
    meaning: "Collectives over the node's own GPUs are slow",
    remedy: 'Check the NVLinks (`nvidia-smi nvlink -s`), Fabric Manager, and whether a GPU is throttled.',
  },
});

const gpusOf = (cohort: Cohort, node = '') => cohort.factsOf(node).gpus?.value?.gpus ?? [];

function usuallyHasNvls(cohort: Cohort): boolean {
  const own = cohort.memo(ncclHistoryOf).usable.filter(({ attempt }) => attempt.stage === 'node');
  return mostHaveNvls(groupsOf(own, ({ nodes }) => nodes[0]).map(([first]) => first));
}

const nodes = partTest({
  id: 'nccl.node',
  title: 'Within a node',
  task: ncclKind,
  stage: 'node',
  testsPartners: () => true,
  historyOf(cohort) {
    const { usable, dropped } = cohort.memo(ncclHistoryOf);
    return { usable: usable.filter(({ attempt }) => attempt.stage === 'node'), dropped };
  },
  partsOf(cohort, node) {
    const models = gpusOf(cohort, node).map(({ model }) => model);
    // One rank has no bus bandwidth, but still shows that NCCL loads and that the GPU moves data correctly.
    if (models.length < 2) return [{ part: namedPart('one GPU'), subject: 'the node' }];
    const comparedBy = Object.fromEntries(COLLECTIVES.map((collective) => [collective, models.join()]));
    return [{ part: WHOLE_NODE, subject: 'the node', comparedBy }];
  },
  limitsOn(cohort, measured) {
    const floors = gpusOf(cohort, measured.nodes[0]).length > 1 ? nodeFloors(cohort.profile) : [];
    return lacksNvls(measured) && !cohort.memo(usuallyHasNvls) ? withoutNvls(cohort.profile, floors) : floors;
  },
  taskFor(cohort, node, [whole]) {
    const sweep = cohort.spec.plan !== 'quick' && whole?.readings.length === 0;
    const limits = nodeLimits.of(cohort.profile).node;
    return ncclTaskOf(cohort, [wholeNode(cohort, node)], stepsOf(cohort, limits, sweep), limits.env);
  },
});

const someNodeWorks = (cohort: Cohort) =>
  [...cohort.memo(nodes.analysisOf).parts.values()].flat().some(({ state }) => state === 'good');

function findingFor({ cohort, symptom, severity, details, readings }: Fault): Finding {
  if (symptom === 'slow') {
    const isOdd = cohort.memo(usuallyHasNvls) && readings.some(({ measured }) => lacksNvls(measured));
    const message = `${details.message}; it lacks NVLS, which most nodes have`;
    const remedy =
      'Reboot: restarting Fabric Manager without resetting the GPUs breaks NVLS. Remove any NCCL_NVLS_ENABLE=0.';
    return codes.at(severity, 'nccl.node-bandwidth', { ...details, ...(isOdd && { message, remedy }) });
  }
  // A hang or an error that no node is free of may come from our settings or the site's software.
  const isOwn = symptom === 'wrong-data' || cohort.memo(someNodeWorks);
  const { message } = symptomDetails(symptom, 'collectives over its own GPUs', readings);
  return ncclCodes.at(isOwn ? severity : 'error', `nccl.${symptom}`, { ...details, message });
}

export const ncclNode = defineBenchmark({
  ...nodes.benchmark,
  summary: "Collectives over all the node's GPUs finish, with the right data, fast enough.",
  needs: ['gpus'],
  dependsOn: ['gpu.idle', 'nccl.settings'],
  spoiltBy: ['kernel', 'gpu.memory', 'gpu.mode', 'gpu.thermal', 'gpu.fabric', 'nvlink', 'gpu.pattern', 'gpu.matrix'],
  limits: [ncclLimits, nodeLimits],
  codes: [codes, ncclCodes, benchCodes],
  requiredBy: needsGpus,
  setUpBy: () => ['nccl.env', 'nccl.node.size', 'nccl.node.env'],
  tools: ncclTools,
  seconds: ({ spec }) => WORKER_START_SECONDS + (spec.plan === 'quick' ? 10 : 15),
  judge: ({ node, facts, cohort }) => [
    ...nodes.outcomesOn(cohort, node, findingFor),
    ...(facts.gpus.gpus.length > 1 ? [] : [skip('a collective of one rank has no bandwidth to judge')]),
  ],
});
