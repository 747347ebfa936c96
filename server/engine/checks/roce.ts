import type { RoceInterface } from '../../../shared/facts/fabric.ts';
import { unjudged, unreadable } from '../kit/codes.ts';
import { type ActivePort, eachActivePort } from '../kit/parts.ts';
import { roceLimits } from '../kit/roce.ts';
import { defineCheck } from '../model/check.ts';
import { needsRdma } from '../model/hardware.ts';
import { defineCodes, type MaybeFinding } from '../model/outcome.ts';
import { type Profile, severityOf } from '../model/profile.ts';

const codes = defineCodes({
  'roce.pfc': {
    meaning: 'PFC is off on the lossless priority, or the adapter trusts the wrong field',
    remedy: 'Set it with `mlnx_qos -i IFACE --pfc ... --trust ...`, to match the switches.',
  },
  'roce.ecn': {
    meaning: 'Congestion notices are off',
    remedy: 'Write 1 to roce_np/enable and roce_rp/enable under /sys/class/net/IFACE/ecn.',
  },
  'roce.discards': {
    meaning: 'The adapter has dropped packets on a lossless priority',
    remedy:
      "Check that the switch's port has PFC on the same priority, and the adapter's buffer and cable length settings.",
  },
  'roce.pauses': {
    meaning: 'The adapter paused its link for so long that it counted a pause storm',
    remedy: "Check the adapter's PCIe link, ACS and IOMMU: it cannot get its packets into memory.",
  },
  'roce.retransmits': {
    meaning: 'Too many packets have had to be sent again',
    remedy: 'Look for drops on the path: PFC and ECN on every switch, and the cable.',
  },
});

export const roce = defineCheck({
  id: 'roce',
  summary: 'Each RoCE port has PFC and ECN as the profile states, and few drops and retransmits.',
  needs: ['rdma', 'roce'],
  dependsOn: [],
  limits: [roceLimits],
  codes: [codes],
  requiredBy: needsRdma,
  judge: ({ node, facts, profile, cohort }) =>
    eachActivePort(cohort, node, (active) => {
      if (active.port.linkLayer !== 'Ethernet') {
        const stated = unjudged(profile, 'roce', 'the fabric is not Ethernet', 'warn');
        return stated && Object.keys(roceLimits.of(profile)).length > 0 ? [stated] : 'it is not Ethernet';
      }
      const interfaces = facts.roce.interfaces.filter(({ port }) => port === active.port.name);
      const { priority, trust, ecn } = roceLimits.of(profile);
      return [
        interfaces.length === 0 &&
          (priority !== undefined || trust || ecn) &&
          unreadable(`the interface of ${active.port.name}`),
        ...interfaces.flatMap((each) => [...settingFaults(each, active, profile), ...counterFaults(each, active)]),
        retransmitFault(active, profile),
      ];
    }),
});

function settingFaults(
  { name, qos, ecnPriorities }: RoceInterface,
  { place }: ActivePort,
  profile: Profile,
): MaybeFinding[] {
  const { priority, trust, ecn } = roceLimits.of(profile);
  const pfc = qos?.pfcPriorities;
  const fault = (key: string, code: 'roce.pfc' | 'roce.ecn', message: string) =>
    codes.at(severityOf(profile, `roce.${key}`), code, { ...place, message });
  const ecnIsOn = priority === undefined ? ecnPriorities?.length : ecnPriorities?.includes(priority);
  return [
    priority !== undefined &&
      (pfc
        ? !pfc.includes(priority) && fault('priority', 'roce.pfc', `${name} has PFC off on priority ${priority}`)
        : unreadable(`PFC of ${name} (mlnx_qos)`)),
    trust &&
      (qos?.trust
        ? qos.trust !== trust && fault('trust', 'roce.pfc', `${name} trusts ${qos.trust}, not ${trust}`)
        : unreadable(`PFC of ${name} (mlnx_qos)`)),
    ecn &&
      (ecnPriorities
        ? !ecnIsOn && fault('ecn', 'roce.ecn', `${name} has congestion notices off`)
        : unreadable(`ECN of ${name}`)),
  ];
}

/** Pauses alone are PFC at work. These counts are since the driver loaded, so they only warn. */
function counterFaults({ name, qos, counters }: RoceInterface, { place }: ActivePort): MaybeFinding[] {
  const countOf = (counter: string) => Number(counters?.[counter] ?? 0);
  const storms = countOf('tx_pause_storm_error_events');
  return [
    ...(qos?.pfcPriorities ?? []).map((priority) => {
      const observed = countOf(`rx_prio${priority}_discards`);
      return (
        observed &&
        codes.warn('roce.discards', {
          ...place,
          observed,
          message: `${name} has dropped ${observed} packets on priority ${priority}`,
        })
      );
    }),
    storms &&
      codes.warn('roce.pauses', { ...place, observed: storms, message: `${name} has counted ${storms} pause storms` }),
  ];
}

function retransmitFault({ port, place }: ActivePort, profile: Profile): MaybeFinding {
  const { maxRetransmitShare: expected } = roceLimits.of(profile);
  if (expected === undefined) return null;
  const { packet_seq_err, local_ack_timeout_err, port_xmit_packets } = port.counters;
  if (!packet_seq_err || !local_ack_timeout_err || !port_xmit_packets)
    return unreadable(`the retransmit counters of ${port.name}`);
  const retransmits = Number(packet_seq_err) + Number(local_ack_timeout_err);
  // Until enough has been sent for the limit to allow ten, a few retransmits prove nothing.
  const observed = retransmits / Math.max(Number(port_xmit_packets), 10 / expected);
  const message = `${port.name} has retransmitted ${retransmits} times in ${port_xmit_packets} packets`;
  return (
    observed > expected &&
    codes.at(severityOf(profile, 'roce.maxRetransmitShare'), 'roce.retransmits', {
      ...place,
      observed,
      expected,
      message,
    })
  );
}
