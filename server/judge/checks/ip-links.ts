import { tcpLimits } from '../../profiles/link-limits.ts';
import { benchCodes } from '../bench/codes.ts';
import { fabricCodes } from '../bench/fabric-findings.ts';
import { laneReadings } from '../bench/lane.ts';
import { type LaneSet, laneOutcome } from '../bench/lane-outcomes.ts';
import { shortMetricOf } from '../bench/readings.ts';
import { defineCheck, defineCodes } from '../check.ts';
import { ipLanesOf, measuredNetworksOf } from '../link/ip-lanes.ts';
import { linkCodes, PING } from '../link/measurement.ts';

const codes = defineCodes({
  'tcp.bandwidth': {
    meaning: 'TCP to or from the node is slow, with several partners that are fast with others',
    remedy: "Check the interface's speed and errors with ethtool, its cable and switch port, and any traffic shaping.",
  },
  'ip.latency': {
    meaning: 'Round trips to the node take too long',
    remedy: "Check its route, its deep idle states, and the interface's interrupt coalescing.",
  },
  'ip.mtu': {
    meaning: 'Small packets reach the node, and those of the full MTU do not',
    remedy: "Give its interface, and its port on the switch, the network's MTU.",
  },
  'ip.unreachable': {
    meaning: 'Transfers with the node fail or hang, while its partners work with others',
    remedy:
      'Check its route, and that its firewall lets the other nodes in: an open gRPC port proves nothing of other ports.',
  },
});

const findingFor: LaneSet['findingFor'] = (symptom, severity, details, readings) => {
  if (symptom === 'slow')
    return codes.at(
      severity,
      shortMetricOf(readings)?.figure === PING.figure ? 'ip.latency' : 'tcp.bandwidth',
      details,
    );
  return codes.at(
    severity,
    readings.some(({ measured }) => measured.trouble?.cause === 'mtu') ? 'ip.mtu' : 'ip.unreachable',
    details,
  );
};

export const ipLinks = defineCheck({
  id: 'ip',
  summary: 'On each IP network that has limits, ping, a ping of the full MTU, and iperf3 each way meet them.',
  scope: 'fleet',
  needs: [],
  dependsOn: ['gpu.idle'],
  limits: [tcpLimits],
  codes: [codes, linkCodes, benchCodes, fabricCodes],
  requiredBy: (profile) => measuredNetworksOf(profile).length > 0,
  setUpBy: (profile) => measuredNetworksOf(profile).flatMap(({ path }) => [`${path}.interface`, `${path}.mtuBytes`]),
  chart: { title: 'IP', readings: (cohort) => laneReadings(cohort.memo(ipLanesOf)) },
  judgeFabric: (cohort) => cohort.memo(ipLanesOf).flatMap(({ fabric }) => fabric),
  judge: ({ node, cohort }) =>
    cohort
      .memo(ipLanesOf)
      .map((lane) =>
        laneOutcome(
          cohort,
          { lanes: [lane], dropped: lane.dropped, layer: 'ip', noun: 'transfers', findingFor },
          lane,
          node,
        ),
      ),
});
