import { z } from 'zod';
import { groupsOf } from '../../../../shared/collections.ts';
import { MAX_RANKS } from '../../../../shared/collectives.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { plural } from '../../../../shared/text.ts';
import { gbpsToGBps } from '../../../../shared/units.ts';
import { attemptsAt } from '../../kit/attempts.ts';
import { fabricCodes } from '../../kit/fabric-findings.ts';
import { lineRateGbpsOf, RAIL_KEYS } from '../../kit/layout.ts';
import { ncclCodes } from '../../kit/nccl/findings.ts';
import { groupTest } from '../../kit/nccl/group-test.ts';
import { ncclHistoryOf, ncclKind } from '../../kit/nccl/kind.ts';
import { collectiveFloors, collectiveLimits } from '../../kit/nccl/limits.ts';
import { P99, ranksOf } from '../../kit/nccl/measure.ts';
import { ncclTaskOf, networkSettingsOf, stepsOf, wholeNode } from '../../kit/nccl/task.ts';
import { evidenceOf, profileCeiling, readingOf, shareFloors } from '../../kit/readings.ts';
import { groupKeyOf, isGood } from '../../locate/symptom.ts';
import { because } from '../../model/cause.ts';
import { type Cohort, defineBenchmark } from '../../model/check.ts';
import { fabricPortCount, needsGpus, nvlinkGBpsOf } from '../../model/hardware.ts';
import { defineCodes, unmeasured } from '../../model/outcome.ts';
import type { Profile } from '../../model/profile.ts';
import { defineLimits, shareSchema } from '../../model/profile.ts';
import type { Limit, Measured, Reading } from '../../model/reading.ts';
import { attemptId } from '../../model/run.ts';
import { allNodesSetsOf } from './groups.ts';

const codes = defineCodes({
  'nccl.all-rails-bandwidth': {
    meaning: 'Each rail is fast alone, but the node slows every group that it joins',
    remedy: 'Check ACS, the PCIe links above its switches, NUMA placement and GPU throttling.',
  },
  'fabric.collnet': {
    meaning: 'The profile turns CollNet on, and no rank used it',
    remedy: "Check that NCCL loads the SHARP plugin, and that the fabric's aggregation manager runs.",
  },
  'fabric.all-nodes': {
    meaning: 'All nodes together are slow or fail, and no smaller group shows which is to blame',
    remedy: "Check the spine: oversubscription, routing, congestion control, and the switches' error counters.",
  },
});

export const allNodesLimits = defineLimits('nccl', {
  allNodes: z
    .strictObject({
      ...collectiveLimits(['all_reduce', 'all_gather', 'reduce_scatter']),
      minShare: shareSchema
        .optional()
        .describe(
          "The all-reduce floor, as a share of the line rate of all a node's fabric ports, or of its NVLinks where they could not carry that",
        ),
      maxP99Us: z.number().positive().optional().describe("The p99 time of an all-reduce at the sweep's smallest size"),
      maxRanks: z
        .int()
        .positive()
        .max(MAX_RANKS)
        .optional()
        .describe(`The most GPUs in one collective; by default ${MAX_RANKS}. More are split into groups`),
    })
    .prefault({}),
});

export function allNodesFloors(profile: Profile, lineRateGbps: number | null): Limit[] {
  const { minShare, minBusbwGBps, maxP99Us } = allNodesLimits.of(profile).allNodes;
  const portsGBps = gbpsToGBps(lineRateGbps ?? 0) * fabricPortCount(profile);
  return [
    ...collectiveFloors(profile, 'nccl.allNodes.minBusbwGBps', minBusbwGBps),
    ...shareFloors(profile, 'nccl.allNodes.minShare', 'all_reduce', minShare, portsGBps, nvlinkGBpsOf(profile)),
    ...profileCeiling(profile, 'nccl.allNodes.maxP99Us', P99.figure, maxP99Us),
  ];
}

const groupNumberOf = ({ attempt }: Measured) => attempt.task.group?.number;
const floorsIn = (cohort: Cohort) => allNodesFloors(cohort.profile, cohort.memo(lineRateGbpsOf));

const together = groupTest({
  id: 'nccl.all-nodes',
  stage: 'all-nodes',
  setsOf: (cohort, nodes) =>
    allNodesSetsOf(cohort, nodes, allNodesLimits.of(cohort.profile).allNodes.maxRanks ?? MAX_RANKS),
  historyOf: ncclHistoryOf,
  limitsOn: (cohort) => cohort.memo(floorsIn),
  taskFor(cohort, nodes, isWhole) {
    const limits = allNodesLimits.of(cohort.profile).allNodes;
    // A limit on small messages needs the sweep in the smaller groups too.
    const steps = stepsOf(cohort, limits, isWhole || limits.maxP99Us !== undefined);
    const members = nodes.map((node) => wholeNode(cohort, node));
    return ncclTaskOf(cohort, members, steps, { ...networkSettingsOf(cohort.profile), ...limits.env });
  },
  slowNode: (details) => codes.fail('nccl.all-rails-bandwidth', details),
  badSet: (severity, details) => codes.at(severity, 'fabric.all-nodes', details),
  alone: () => unmeasured(because('no other node was left to run with')),
});

function collnetFindings(cohort: Cohort, readings: Reading[]): Finding[] {
  const last = readings.filter(isGood).at(-1);
  const attempt = attemptsAt(ncclKind, cohort).find((each) => attemptId(each) === last?.id);
  const logs = attempt?.results.flatMap(ranksOf).map(({ log }) => log) ?? [];
  const wanted = attempt?.task.settings.NCCL_COLLNET_ENABLE === '1';
  if (!wanted || !logs.some(({ netTransports }) => netTransports.length > 0) || logs.some(({ collnet }) => collnet))
    return [];
  const message = `the group of ${plural(attempt.results.length, 'node')} ran without CollNet`;
  return [codes.warn('fabric.collnet', { message, evidence: evidenceOf(readings) })];
}

/** The attempts of each group that the run ended with, held to this cohort's limits. */
function lastGroupOf(cohort: Cohort): Reading[] {
  const all = cohort.memo(ncclHistoryOf).usable.filter(({ attempt }) => attempt.stage === 'all-nodes');
  return groupsOf(all, groupNumberOf).flatMap((ofGroup) => {
    const last = ofGroup.at(-1);
    const isAlone = ofGroup.filter(({ attempt }) => attempt.round === last?.attempt.round).length === 1;
    const own = isAlone ? ofGroup.filter(({ nodes }) => groupKeyOf(nodes) === groupKeyOf(last?.nodes ?? [])) : [];
    return own.map((each) => readingOf(each, cohort.memo(floorsIn)));
  });
}

export const ncclAllNodes = defineBenchmark({
  ...together.benchmark,
  summary:
    'Over the network, collectives over every GPU of every surviving node finish, with the right data, fast enough.',
  needs: [],
  dependsOn: ['rail'],
  limits: [allNodesLimits],
  codes: [codes, ncclCodes, fabricCodes],
  requiredBy: needsGpus,
  setUpBy: () => ['nccl.env', 'nccl.allNodes.size', 'nccl.allNodes.env', 'nccl.allNodes.maxRanks', ...RAIL_KEYS],
  seconds: ({ nodes }) => 20 + Math.round(nodes.length / 16),
  chart: null,
  usesEveryPort: () => true,
  allNodes: { figure: 'all_reduce', readings: together.readingsOf, lastGroupOf },
  judgeFabric: (cohort) => [
    ...groupsOf(together.readingsOf(cohort), ({ measured }) => groupNumberOf(measured)).flatMap((own) =>
      collnetFindings(cohort, own),
    ),
    ...together.benchmark.judgeFabric(cohort),
  ],
  judge(subject) {
    const { profile, cohort } = subject;
    const judged = together.benchmark.judge(subject);
    const lacksP99 = cohort.spec.engine === 'nccl-tests' && allNodesLimits.of(profile).allNodes.maxP99Us !== undefined;
    return lacksP99 && judged.every(({ findings }) => findings.length === 0)
      ? [unmeasured(because('nccl-tests gives no p99 time: run without --engine, or drop nccl.allNodes.maxP99Us'))]
      : judged;
  },
});
