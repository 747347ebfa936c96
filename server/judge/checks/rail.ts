import type { Finding } from '../../../shared/finding.ts';
import type { PortConclusion } from '../../locate/rail.ts';
import { isGood } from '../../locate/symptom.ts';
import { needsGpus, needsRdma } from '../../profiles/hardware.ts';
import { type CheckOutcome, type Cohort, defineCheck, defineCodes, outcome, unmeasured } from '../check.ts';
import { ncclCodes } from '../nccl/codes.ts';
import { fabricCodes, fabricFindingsOf } from '../nccl/fabric-findings.ts';
import { ncclHistoryOf } from '../nccl/history.ts';
import {
  type PathFault,
  type RailAnalysis,
  type RailReading,
  railAnalysisOf,
  railLimits,
  railObstacle,
} from '../nccl/rail-analysis.ts';
import {
  barsOf,
  describeSymptom,
  evidenceOf,
  shortfallDetails,
  transportFinding,
  troubleFinding,
} from '../nccl/reading.ts';
import { railPart, railsOf } from '../rails.ts';

const codes = defineCodes({
  'rail.bandwidth': {
    meaning: 'A port is slow with several partners that are fast with others',
    remedy: "Check the adapter's PCIe width and its error counters. Reseat or replace the cable, then the adapter.",
  },
});

export const rail = defineCheck({
  id: 'rail',
  summary: 'On each rail, an all-reduce with another node finishes, with the right data, over RDMA, fast enough.',
  scope: 'fleet',
  needs: [],
  dependsOn: ['nccl.node', 'host.memlock'],
  spoiltBy: ['gpu.pcie'],
  limits: [railLimits],
  codes: [codes, ncclCodes, fabricCodes],
  requiredBy: (profile) => needsGpus(profile) || needsRdma(profile),
  judgeFabric: (cohort) => cohort.memo(fabricFindingsOf),
  judge: ({ node, cohort }) => cohort.memo(railAnalysisOf).map((analysis) => judgeRail(cohort, node, analysis)),
});

function judgeRail(cohort: Cohort, node: string, analysis: RailAnalysis): CheckOutcome {
  const { rail, pathFaults, conclusions, evidence } = analysis;
  // Without fabric ports no particular rail is measured, so no rail's failure can be cleared.
  const part = needsRdma(cohort.profile) ? railPart(rail) : '';
  const obstacle = railObstacle(cohort, node, rail);
  if (obstacle) return unmeasured(obstacle, part);
  const pathFault = pathFaults.get(node)?.[0]?.fault;
  if (pathFault) return outcome([pathFinding(cohort, node, pathFault)], part);

  const port = conclusions.ports.get(node);
  if (port?.state === 'guilty')
    return { ...outcome([guiltFinding(cohort, node, rail, port)], part), ...barsOf(port.charges) };
  const behind = cohort
    .memo(fabricFindingsOf)
    .find((finding) => finding.severity !== 'warn' && finding.rail === rail && finding.nodes?.includes(node));
  if (behind) return unmeasured(`${behind.code}: ${behind.message}`, part);
  if (port?.state === 'good')
    return {
      ...outcome(warningsOn(port, placeOf(cohort, node, [rail])), part),
      ...barsOf(port.readings.filter(isGood)),
    };

  const dropped = cohort.memo(ncclHistoryOf).dropped.get(node);
  if (dropped) return outcome([dropped], part);
  if (!port?.symptom) {
    const alone = !evidence.nodes.some((other) => conclusions.ports.get(other)?.state !== 'guilty' && other !== node);
    return unmeasured(
      alone ? 'there was no other working node to pair it with' : 'no pair with it could be measured',
      part,
    );
  }
  return outcome([unsettledFinding(cohort, node, port)], part);
}

/** One cause gives one finding: what several rails share is said once, of the node. */
function placeOf(cohort: Cohort, node: string, rails: number[]): Pick<Finding, 'part' | 'rail'> {
  const [rail] = rails;
  if (rail === undefined || rails.length > 1) return {};
  const part = cohort.memo(railsOf).get(node)?.[rail]?.port?.name;
  return { ...(part && { part }), rail };
}

/** The node's ports that came to the same end as this one. */
function portsLike(cohort: Cohort, node: string, { state, symptom }: PortConclusion<RailReading>) {
  const alike = cohort.memo(railAnalysisOf).flatMap(({ rail, conclusions }) => {
    const port = conclusions.ports.get(node);
    return port?.state === state && port.symptom === symptom ? [{ rail, port }] : [];
  });
  const rails = alike.map(({ rail }) => rail);
  return {
    subject: `its collectives with other nodes on rail${rails.length > 1 ? 's' : ''} ${rails.join(', ')}`,
    readings: alike.flatMap(({ port }) => port.readings),
    place: placeOf(cohort, node, rails),
  };
}

function guiltFinding(cohort: Cohort, node: string, rail: number, port: PortConclusion<RailReading>): Finding {
  if (port.symptom && port.symptom !== 'slow') {
    const { subject, readings, place } = portsLike(cohort, node, port);
    return troubleFinding(port.symptom, subject, readings, place);
  }
  const place = placeOf(cohort, node, [rail]);
  const subject = place.part ? `${place.part} on rail ${rail}` : 'its network';
  const details = shortfallDetails(port.charges, subject) ?? { message: `${subject} is slow` };
  return codes.fail('rail.bandwidth', { ...place, ...details, evidence: evidenceOf(port.readings) });
}

function unsettledFinding(cohort: Cohort, node: string, port: PortConclusion<RailReading>): Finding {
  const { subject, readings, place } = portsLike(cohort, node, port);
  const message = `${subject} ${describeSymptom(port.symptom ?? 'slow')}, but the cause may be a partner or the path`;
  return ncclCodes.error('nccl.unsettled', { ...place, message, evidence: evidenceOf(readings) });
}

function pathFinding(cohort: Cohort, node: string, fault: PathFault): Finding {
  const alike = cohort.memo(railAnalysisOf).filter(({ pathFaults }) => pathFaults.get(node)?.[0]?.fault === fault);
  const ids = alike.flatMap(({ pathFaults }) => pathFaults.get(node)?.map(({ id }) => id) ?? []);
  const rails = alike.map(({ rail }) => rail);
  const place = placeOf(cohort, node, rails);
  if (fault === 'socket') {
    const finding = transportFinding(ids, place);
    // NCCL skips a port that is down. Where its other rails had RDMA, this link has dropped since the probes, maybe at the switch.
    const hasRdma = cohort.memo(railAnalysisOf).some(({ conclusions }) => conclusions.ports.get(node)?.readings.length);
    const remedy = 'The link probably dropped during the run. Run again, so that the probes can show where.';
    return hasRdma ? { ...finding, severity: 'error', remedy } : finding;
  }
  return ncclCodes.fail('nccl.gpudirect', {
    ...place,
    message: `NCCL did not use GPUDirect RDMA on rail ${rails.join(', ')}`,
    evidence: ids.map((id) => `attempt ${id}: no channel in NCCL's log has GDRDMA`),
  });
}

function warningsOn({ readings, charges }: PortConclusion<RailReading>, place: Pick<Finding, 'part' | 'rail'>) {
  const good = readings.filter(isGood);
  const subject = place.part ?? 'its network';
  const belowProvisional = good.every(({ shortfall }) => shortfall) && shortfallDetails(good, subject);
  const message = `${subject} went badly in ${charges.length} of ${readings.length} pairs`;
  // A single bad pair may be either node's doing, and so is held against neither.
  const repeated = new Set(charges.map(({ nodes }) => [...nodes].sort().join())).size > 1;
  return [
    belowProvisional && codes.warn('rail.bandwidth', { ...place, ...belowProvisional }),
    repeated && ncclCodes.warn('nccl.unsteady', { ...place, message, evidence: evidenceOf(readings) }),
  ];
}
