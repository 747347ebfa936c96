import { needsGpus, needsRdma } from '../../profiles/hardware.ts';
import { rdmaLimits } from '../../profiles/link-limits.ts';
import { benchCodes } from '../bench/codes.ts';
import { fabricCodes } from '../bench/fabric-findings.ts';
import { laneReadings } from '../bench/lane.ts';
import { type LaneSet, laneOutcome } from '../bench/lane-outcomes.ts';
import { shortMetricOf } from '../bench/readings.ts';
import { defineCheck, defineCodes } from '../check.ts';
import { LATENCY, linkCodes } from '../link/measurement.ts';
import { rdmaLanesOf } from '../link/rdma-lanes.ts';
import { RAIL_KEYS } from '../rails.ts';

const codes = defineCodes({
  'rdma.bandwidth': {
    meaning: 'RDMA writes to or from a port are slow, with several partners that are fast with others',
    remedy:
      "Check the adapter's PCIe link, the CPU governor and the port's error counters. Reseat or replace the cable.",
  },
  'rdma.latency': {
    meaning: 'RDMA writes with a port take too long',
    remedy: "Check the CPU governor and idle states, and the adapter's NUMA node.",
  },
  'rdma.unreachable': {
    meaning: 'perftest fails or hangs with a port, while its partners work with others',
    remedy:
      'Refused connections likely mean a firewall; if there is none, suspect the BIOS or an unstable platform. For a completion error, check the GID, MTU and partition.',
  },
});

const findingFor: LaneSet['findingFor'] = (symptom, severity, details, readings) =>
  codes.at(
    severity,
    symptom !== 'slow'
      ? 'rdma.unreachable'
      : shortMetricOf(readings)?.figure === LATENCY.figure
        ? 'rdma.latency'
        : 'rdma.bandwidth',
    details,
  );

export const rdmaWrite = defineCheck({
  id: 'rdma.write',
  summary:
    'On each rail, perftest writes each way with another node, within the limits. Where NCCL measures the rails, only if the profile states rdma.write.',
  scope: 'fleet',
  needs: [],
  dependsOn: ['gpu.idle', 'host.memlock'],
  limits: [rdmaLimits],
  codes: [codes, linkCodes, benchCodes, fabricCodes],
  requiredBy: (profile) => needsRdma(profile) && (!needsGpus(profile) || rdmaLimits.of(profile).write !== undefined),
  setUpBy: () => RAIL_KEYS,
  chart: { title: 'perftest on each rail', readings: (cohort) => laneReadings(cohort.memo(rdmaLanesOf).lanes) },
  judgeFabric: (cohort) => cohort.memo(rdmaLanesOf).lanes.flatMap(({ fabric }) => fabric),
  judge({ node, cohort }) {
    const set: LaneSet = { ...cohort.memo(rdmaLanesOf), layer: 'rdma', noun: 'RDMA writes', findingFor };
    return set.lanes.map((lane) => laneOutcome(cohort, set, lane, node));
  },
});
