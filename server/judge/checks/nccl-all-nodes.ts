import type { Finding } from '../../../shared/finding.ts';
import { plural } from '../../../shared/text.ts';
import { isBad, isGood } from '../../locate/symptom.ts';
import { needsGpus } from '../../profiles/hardware.ts';
import { fabricCodes } from '../bench/fabric-findings.ts';
import { badnessDetails, barsOf, evidenceOf, shortfallDetails } from '../bench/readings.ts';
import { type Cohort, defineCheck, defineCodes, outcome, unmeasured } from '../check.ts';
import { allNodesAnalysisOf, allNodesLimits } from '../nccl/all-nodes-analysis.ts';
import { ncclCodes } from '../nccl/codes.ts';
import { ncclHistoryOf } from '../nccl/measurement.ts';
import { transportFinding } from '../nccl/transport.ts';

const codes = defineCodes({
  'nccl.all-rails-bandwidth': {
    meaning: 'Each rail is fast alone, but the node slows every group that it joins',
    remedy: 'Check ACS, the PCIe links above its switches, NUMA placement and GPU throttling.',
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
  return [
    ...(pastProvisional ? [codes.warn('fabric.all-nodes', pastProvisional)] : []),
    ...(bad.some(({ symptom }) => symptom !== 'slow')
      ? [fabricCodes.warn('fabric.transient', badnessDetails(bad, `${subject}, at first,`))]
      : []),
  ];
}

export const ncclAllNodes = defineCheck({
  id: 'nccl.all-nodes',
  summary: 'Collectives over every GPU of every surviving node finish, with the right data, fast enough.',
  scope: 'fleet',
  plan: 'standard',
  needs: [],
  dependsOn: ['rail'],
  limits: [allNodesLimits],
  codes: [codes, ncclCodes, fabricCodes],
  requiredBy: needsGpus,
  judgeFabric: (cohort) => cohort.memo(fabricFindingsOf),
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
      return [{ ...outcome([finding]), ...barsOf(guilt.readings) }];
    }
    if (cohort.spec.engine === 'nccl-tests' && allNodesLimits.of(profile).allNodes.maxP99Us !== undefined)
      return [unmeasured('nccl-tests gives no p99 time: run without --engine, or drop nccl.allNodes.maxP99Us')];
    if (passed) return [{ ...outcome([]), ...barsOf(readings.filter(isGood)) }];
    const [cause] = cohort.memo(fabricFindingsOf);
    if (cause) return [unmeasured(`${cause.code}: ${cause.message}`)];
    return [
      unmeasured(group.length < 2 ? 'no other node was left to run with' : 'the run ended before it was measured'),
    ];
  },
});
