import type { Finding } from '../../../../shared/finding.ts';
import { plural } from '../../../../shared/text.ts';
import { attemptsAt } from '../../kit/attempts.ts';
import { fabricCodes } from '../../kit/fabric-findings.ts';
import { ncclCodes, transportFinding } from '../../kit/nccl/findings.ts';
import { ncclHistoryOf, ncclKind, ncclTools } from '../../kit/nccl/kind.ts';
import { ranksOf } from '../../kit/nccl/measure.ts';
import { RAIL_KEYS } from '../../kit/rails.ts';
import { badnessDetails, evidenceOf, floorsOf, shortfallDetails } from '../../kit/readings.ts';
import { isBad, isGood } from '../../locate/symptom.ts';
import { because, behindFabric } from '../../model/cause.ts';
import { type Cohort, defineBenchmark } from '../../model/check.ts';
import { needsGpus } from '../../model/hardware.ts';
import { defineCodes, outcome, unfinished, unmeasured } from '../../model/outcome.ts';
import { attemptId } from '../../model/run.ts';
import { allNodesAnalysisOf, allNodesLimits, lastGroupOf, planAllNodes } from './groups.ts';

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

function fabricFindingsOf(cohort: Cohort): Finding[] {
  const { passed, next, group, readings } = cohort.memo(allNodesAnalysisOf);
  const subject = `the group of ${plural(group.length, 'node')}`;
  const bad = readings.filter(isBad);
  if (!passed)
    return bad.length > 0 && next.length === 0
      ? [codes.fail('fabric.all-nodes', { ...badnessDetails(bad, subject), nodes: group })]
      : [];
  const pastProvisional = shortfallDetails(readings.filter(isGood), subject);
  const last = attemptsAt(ncclKind, cohort).find((attempt) => attemptId(attempt) === readings.at(-1)?.id);
  const logs = last?.results.flatMap(ranksOf).map(({ log }) => log) ?? [];
  const wanted = last?.task.settings.NCCL_COLLNET_ENABLE === '1';
  const unused =
    wanted && logs.some(({ netTransports }) => netTransports.length > 0) && !logs.some(({ collnet }) => collnet);
  return [
    ...(unused
      ? [codes.warn('fabric.collnet', { message: `${subject} ran without CollNet`, evidence: evidenceOf(readings) })]
      : []),
    ...(pastProvisional ? [codes.warn('fabric.all-nodes', pastProvisional)] : []),
    ...(bad.some(({ symptom }) => symptom !== 'slow')
      ? [fabricCodes.warn('fabric.transient', badnessDetails(bad, `${subject}, at first,`))]
      : []),
  ];
}

export const ncclAllNodes = defineBenchmark({
  id: 'nccl.all-nodes',
  summary: 'Collectives over every GPU of every surviving node finish, with the right data, fast enough.',
  scope: 'fleet',
  plan: 'standard',
  needs: [],
  dependsOn: ['rail'],
  limits: [allNodesLimits],
  codes: [codes, ncclCodes, fabricCodes],
  requiredBy: needsGpus,
  setUpBy: () => ['nccl.env', 'nccl.allNodes.size', 'nccl.allNodes.env', ...RAIL_KEYS],
  task: ncclKind,
  stages: [{ stage: 'all-nodes', plan: planAllNodes }],
  tools: ncclTools,
  seconds: ({ nodes }) => 20 + Math.round(nodes.length / 16),
  chart: null,
  usesEveryPort: () => true,
  allNodes: { figure: 'all_reduce', readings: (cohort) => cohort.memo(allNodesAnalysisOf).readings, lastGroupOf },
  judgeFabric: (cohort) => cohort.memo(fabricFindingsOf),
  toClear: ({ value }) => ({ nodeCount: value }),
  judge({ node, profile, cohort }) {
    const dropped = cohort.memo(ncclHistoryOf).dropped.get(node);
    const { guilty, onSocket, passed, group, readings } = cohort.memo(allNodesAnalysisOf);
    const socketAttempt = onSocket.get(node);
    if (socketAttempt) return [outcome([transportFinding([socketAttempt])])];
    if (dropped) return [outcome([dropped])];

    const guilt = guilty.get(node);
    if (guilt) {
      const details = {
        ...badnessDetails(guilt.readings.filter(isBad), 'any group with it, on all its GPUs,'),
        evidence: evidenceOf(guilt.readings),
      };
      const finding =
        guilt.symptom === 'slow'
          ? codes.fail('nccl.all-rails-bandwidth', details)
          : ncclCodes.fail(`nccl.${guilt.symptom}`, details);
      // Only a group as large as the smallest that showed the fault can show that it is gone.
      const value = Math.min(...guilt.readings.filter(isBad).map(({ nodes }) => nodes.length));
      return [{ ...outcome([finding]), bar: { figure: 'nodes', basis: 'profile', value } }];
    }
    if (cohort.spec.engine === 'nccl-tests' && allNodesLimits.of(profile).allNodes.maxP99Us !== undefined)
      return [
        unmeasured(because('nccl-tests gives no p99 time: run without --engine, or drop nccl.allNodes.maxP99Us')),
      ];
    const figures = { ...floorsOf(readings.filter(isGood)).figures, nodes: { value: group.length, heldTo: [] } };
    if (passed) return [{ ...outcome([]), figures }];
    const [cause] = cohort.memo(fabricFindingsOf);
    if (cause) return [unmeasured(behindFabric(cause))];
    return [group.length < 2 ? unmeasured(because('no other node was left to run with')) : unfinished()];
  },
});
