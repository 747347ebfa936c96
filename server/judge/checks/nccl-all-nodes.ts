import type { Finding } from '../../../shared/finding.ts';
import { plural } from '../../../shared/text.ts';
import { because, behindFabric } from '../../engine/model/cause.ts';
import { isBad, isGood } from '../../locate/symptom.ts';
import { needsGpus } from '../../profiles/hardware.ts';
import { fabricCodes } from '../bench/fabric-findings.ts';
import { badnessDetails, barsOf, evidenceOf, shortfallDetails } from '../bench/readings.ts';
import { type Cohort, defineCheck, defineCodes, outcome, unfinished, unmeasured } from '../check.ts';
import { allNodesAnalysisOf, allNodesLimits } from '../nccl/all-nodes-analysis.ts';
import { ncclCodes } from '../nccl/codes.ts';
import { ncclHistoryOf, ranksOf } from '../nccl/measurement.ts';
import { transportFinding } from '../nccl/transport.ts';
import { RAIL_KEYS } from '../rails.ts';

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
  const last = readings.at(-1)?.measured.attempt;
  const logs = last?.results.flatMap(ranksOf).map(({ log }) => log) ?? [];
  const wanted = last?.task.kind === 'nccl' && last.task.settings.NCCL_COLLNET_ENABLE === '1';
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
  setUpBy: () => ['nccl.env', 'nccl.allNodes.size', 'nccl.allNodes.env', ...RAIL_KEYS],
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
    const figures = { ...barsOf(readings.filter(isGood)).figures, nodes: { value: group.length, heldTo: [] } };
    if (passed) return [{ ...outcome([]), figures }];
    const [cause] = cohort.memo(fabricFindingsOf);
    if (cause) return [unmeasured(behindFabric(cause))];
    return [group.length < 2 ? unmeasured(because('no other node was left to run with')) : unfinished()];
  },
});
