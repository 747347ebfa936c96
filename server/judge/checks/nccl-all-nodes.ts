import type { Finding } from '../../../shared/finding.ts';
import { plural } from '../../../shared/text.ts';
import { isBad, isGood } from '../../locate/symptom.ts';
import { needsGpus } from '../../profiles/hardware.ts';
import { type Cohort, defineCheck, defineCodes, outcome, unmeasured } from '../check.ts';
import { allNodesAnalysisOf, allNodesLimits } from '../nccl/all-nodes-analysis.ts';
import { ncclCodes } from '../nccl/codes.ts';
import { fabricCodes } from '../nccl/fabric-findings.ts';
import { ncclHistoryOf } from '../nccl/history.ts';
import {
  barsOf,
  describeSymptom,
  evidenceOf,
  shortfallDetails,
  summaryOf,
  transportFinding,
  troubleFinding,
} from '../nccl/reading.ts';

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

const SUBJECT = 'collectives over all its GPUs with other nodes';

function fabricFindingsOf(cohort: Cohort): Finding[] {
  const { passed, next, group, readings } = cohort.memo(allNodesAnalysisOf);
  const subject = `the group of ${plural(group.length, 'node')}`;
  const evidence = evidenceOf(readings);
  const bad = readings.filter(isBad);
  const troubled = bad.find(({ symptom }) => symptom !== 'slow');
  const trouble =
    troubled?.symptom && `collectives over ${subject} ${describeSymptom(troubled.symptom)} (${summaryOf(troubled)})`;
  if (passed) {
    const belowProvisional = shortfallDetails(readings.filter(isGood), subject);
    return [
      ...(belowProvisional ? [codes.warn('fabric.all-nodes', belowProvisional)] : []),
      ...(trouble ? [fabricCodes.warn('fabric.transient', { message: `once, ${trouble}`, evidence })] : []),
    ];
  }
  const details = trouble ? { message: trouble } : shortfallDetails(bad, subject);
  return details && next.length === 0 ? [codes.fail('fabric.all-nodes', { ...details, nodes: group, evidence })] : [];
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
  judge({ node, cohort }) {
    const dropped = cohort.memo(ncclHistoryOf).dropped.get(node);
    const { guilty, onSocket, passed, group, readings } = cohort.memo(allNodesAnalysisOf);
    const socketAttempt = onSocket.get(node);
    if (socketAttempt) return [outcome([transportFinding([socketAttempt])])];
    if (dropped) return [outcome([dropped])];

    const guilt = guilty.get(node);
    if (guilt && guilt.symptom !== 'slow') return [outcome([troubleFinding(guilt.symptom, SUBJECT, guilt.readings)])];
    if (guilt) {
      const details = shortfallDetails(guilt.readings, 'any pair with it') ?? { message: `${SUBJECT} are slow` };
      return [{ ...outcome([codes.fail('nccl.all-rails-bandwidth', details)]), ...barsOf(guilt.readings) }];
    }
    if (passed) return [{ ...outcome([]), ...barsOf(readings.filter(isGood)) }];
    const [cause] = cohort.memo(fabricFindingsOf);
    if (cause) return [unmeasured(`${cause.code}: ${cause.message}`)];
    return [
      unmeasured(group.length < 2 ? 'no other node was left to run with' : 'the run ended before it was measured'),
    ];
  },
});
