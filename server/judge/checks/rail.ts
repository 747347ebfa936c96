import type { Finding } from '../../../shared/finding.ts';
import { needsGpus } from '../../profiles/hardware.ts';
import { benchCodes } from '../bench/codes.ts';
import { fabricCodes } from '../bench/fabric-findings.ts';
import { laneReadings } from '../bench/lane.ts';
import { type LaneSet, laneOutcome, namesOf, placeOf } from '../bench/lane-outcomes.ts';
import { defineCheck, defineCodes, outcome } from '../check.ts';
import { ncclCodes } from '../nccl/codes.ts';
import { ncclHistoryOf } from '../nccl/measurement.ts';
import { type NcclLane, ncclLanesOf, railLimits } from '../nccl/rail-analysis.ts';
import { type PathFault, transportFinding } from '../nccl/transport.ts';
import { RAIL_KEYS } from '../rails.ts';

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
  spoiltBy: ['gpu.pcie', 'gpu.copies'],
  limits: [railLimits],
  codes: [codes, ncclCodes, benchCodes, fabricCodes],
  requiredBy: needsGpus,
  setUpBy: () => ['nccl.env', 'nccl.rails.size', ...RAIL_KEYS],
  chart: { title: 'NCCL on each rail', readings: (cohort) => laneReadings(cohort.memo(ncclLanesOf)) },
  judgeFabric: (cohort) => cohort.memo(ncclLanesOf).flatMap(({ fabric }) => fabric),
  judge({ node, cohort }) {
    const lanes = cohort.memo(ncclLanesOf);
    const set: LaneSet = {
      lanes,
      dropped: cohort.memo(ncclHistoryOf).dropped,
      layer: 'nccl',
      noun: 'collectives',
      findingFor: (symptom, severity, details) =>
        symptom === 'slow'
          ? codes.at(severity, 'rail.bandwidth', details)
          : ncclCodes.at(severity, `nccl.${symptom}`, details),
    };
    return lanes.map((lane) => {
      const fault = lane.pathFaults.get(node)?.[0]?.fault;
      return fault ? outcome([pathFinding(lanes, node, fault)], lane.part) : laneOutcome(cohort, set, lane, node);
    });
  },
});

function pathFinding(lanes: NcclLane[], node: string, fault: PathFault): Finding {
  const alike = lanes.filter(({ pathFaults }) => pathFaults.get(node)?.[0]?.fault === fault);
  const ids = alike.flatMap(({ pathFaults }) => pathFaults.get(node)?.map(({ id }) => id) ?? []);
  const place = placeOf(alike, node);
  if (fault === 'no-gpudirect') {
    const evidence = ids.map((id) => `attempt ${id}: no channel in NCCL's log has GDRDMA`);
    return ncclCodes.fail('nccl.gpudirect', {
      ...place,
      message: `NCCL did not use GPUDirect RDMA on ${namesOf(alike)}`,
      evidence,
    });
  }
  // NCCL skips a port that is down. Where its other rails had RDMA, this link has dropped since the probes, maybe at the switch.
  const hasRdma = lanes.some(({ conclusions }) => conclusions.ports.get(node)?.readings.length);
  const remedy = 'The link probably dropped during the run. Run again, so that the probes can show where.';
  return { ...transportFinding(ids, place), ...(hasRdma && { severity: 'error', remedy }) };
}
