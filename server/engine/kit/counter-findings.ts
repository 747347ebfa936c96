import { append, groupBy, range } from '../../../shared/collections.ts';
import type { Gpu } from '../../../shared/facts/gpus.ts';
import type { Facts } from '../../../shared/facts/index.ts';
import type { Finding, Severity } from '../../../shared/finding.ts';
import { sum } from '../../../shared/stats.ts';
import { MIN_PORTS_FOR_FABRIC } from '../locate/neighbours.ts';
import type { Benchmark, Cohort } from '../model/check.ts';
import { fabricPortCount } from '../model/hardware.ts';
import type { Rail } from '../model/layout.ts';
import { type CheckOutcome, defineCodes, isClear, type MaybeFinding, outcome } from '../model/outcome.ts';
import { namedPart } from '../model/part.ts';
import { inactiveDetails, portCodes } from './codes.ts';
import { describeRise, momentsOf, outagesOn, portRiseOf, type Rise, riseOf } from './counters.ts';
import { kernelFindings } from './kernel-events.ts';
import { layoutsOf, leafOf, railsOn } from './layout.ts';
import { memberFaultsOf } from './links.ts';
import { gpuName } from './parts.ts';
import { isLossy, ROCE_COUNTERS } from './roce.ts';

/** In an hour, like all of these. Failing memory counts thousands a second; sound memory, now and then one. */
const MANY_CORRECTED_ERRORS = 1000;
const MANY_PCIE_REPLAYS = 1000;
const MANY_NVLINK_ERRORS = 100;
/** DCGM allows 100 a second. */
const MANY_NVLINK_CRC_ERRORS = 360_000;
/** The rise that each may have in an hour. NVSentinel allows 120 symbol errors, and none of the others. */
const PORT_ALLOWANCES = {
  link_downed: 0,
  local_link_integrity_errors: 0,
  excessive_buffer_overrun_errors: 0,
  symbol_error: 120,
};
/** The rise in a minute past which NVSentinel warns. It fails any rnr_nak_retry_err, but a partner's slowness causes those. */
const PORT_WARNINGS = { port_rcv_errors: 600, link_error_recovery: 5, rnr_nak_retry_err: 0 };
const CRC_WARNING = 600;
/** Of a bond's packets. LACP and LLDP send a few on any member. */
const IDLE_SHARE = 0.01;
const MIN_PACKETS_FOR_IDLE = 100_000;
/** Where leaves are unknown, one bad port for each leaf that the fleet may have is no sign of a switch. */
const NODES_A_LEAF = 32;
/** Overloading a port is the point of this benchmark, and it judges what follows by itself. */
const INCAST = 'roce.incast';

/** The part that holds what the ports counted while no run was watching. */
export const BETWEEN_RUNS = namedPart('ports between runs');

export const loadCodes = defineCodes({
  'rdma.port-errors': {
    meaning: 'Between runs, a fabric port dropped its link or counted errors. It warns for an hour',
    remedy: 'If it comes back, clean or replace the cable, and check the switch port.',
  },
  'rdma.flapping': {
    meaning: "Between runs, a fabric port dropped its link three times within an hour, and its neighbours' did not",
    remedy: 'Clean or replace the cable, check the switch port, and retest.',
  },
  'load.ecc': {
    meaning: 'A GPU had an uncorrectable memory error, or a flood of corrected ones, during the benchmarks',
    remedy: 'Reboot and retest. If it happens again, have the GPU replaced.',
  },
  'load.gpu-lost': {
    meaning: 'A GPU was lost during the benchmarks',
    remedy: 'Power-cycle the node and retest. If it happens again, have its power, cooling and seating checked.',
  },
  'load.gpu-link': {
    meaning:
      "A GPU's NVLinks counted errors, or its PCIe link many replays, during the benchmarks. It fails if many come at two readings, one of them in a burn-in",
    remedy: 'Retest. If they rise again, have the GPU reseated.',
  },
  'load.port-errors': {
    meaning:
      'A port dropped its link or counted errors during the benchmarks. An error, not a failure, where many on its leaf did. Damaged packets and recoveries only warn',
    remedy:
      'Likely the cable: clean or replace it, and its transceivers. If many ports are affected, check their switch.',
  },
  'load.roce': {
    meaning:
      'A RoCE port retransmitted, discarded packets or counted a pause storm during the benchmarks. Any hop may be the cause, so it only warns',
    remedy: 'Check PFC and ECN on the adapter and on every switch of the path, and the cable.',
  },
});

/** A finding, and the benchmark that has to run again to clear it. */
export interface Counted {
  finding: Finding;
  during?: string;
}

/** From the first reading to the last, and one at least. */
const minutesOn = (cohort: Cohort, node: string) =>
  Math.max(1, ((cohort.closingProbeOf(node)?.endedAtMs ?? 0) - (cohort.probeOf(node)?.startedAtMs ?? 0)) / 60_000);
const hoursOn = (cohort: Cohort, node: string) => Math.max(1, minutesOn(cohort, node) / 60);

const interfaceRiseOf = (cohort: Cohort, node: string, name: string, counter: string) =>
  riseOf(cohort, node, ({ roce }) => roce?.value?.interfaces.find((each) => each.name === name)?.counters?.[counter]);

function gpuFindings(cohort: Cohort, node: string): Counted[] {
  const hours = hoursOn(cohort, node);
  const last = cohort.memo(momentsOf).get(node)?.at(-1)?.facts.gpus?.value;
  return (cohort.factsOf(node).gpus?.value?.gpus ?? []).flatMap((then) => {
    const rise = (counterOf: (gpu: Gpu) => number | null) =>
      riseOf(cohort, node, ({ gpus }) => {
        const gpu = gpus?.value?.gpus.find(({ uuid }) => uuid === then.uuid);
        return gpu && counterOf(gpu);
      });
    const part = gpuName(then);
    const counted = (severity: Severity, code: 'load.ecc' | 'load.gpu-link', risen: Rise, what: string): Counted => ({
      finding: loadCodes.at(severity, code, {
        part,
        observed: risen.count,
        message: `${part} counted ${describeRise(risen, what)}`,
      }),
      during: risen.during.at(-1),
    });
    const onLink = (risen: Rise, hourly: number, what: string) => {
      const lasting = risen.count > hourly * hours && risen.steps > 1 && risen.during.includes('burn-in');
      return counted(lasting ? 'fail' : 'warn', 'load.gpu-link', risen, what);
    };

    const uncorrectable = rise(({ ecc }) => ecc.sinceBoot.uncorrectable);
    const corrected = rise(({ ecc }) => ecc.sinceBoot.correctable);
    const replays = rise(({ pcie }) => pcie.replays);
    const nvlinkRise = (isCrc: boolean) =>
      riseOf(cohort, node, (facts) => {
        const errors = facts.nvlink?.value?.gpus
          .find((gpu) => gpu.index === then.index)
          ?.links.flatMap((link) => Object.entries(link.errors));
        return errors && sum(errors.map(([name, count]) => (name.includes('crc') === isCrc ? Number(count) : 0)));
      });
    const [crc, nvlink] = [nvlinkRise(true), nvlinkRise(false)];
    const now = last?.gpus.find(({ uuid }) => uuid === then.uuid);
    const lost = last && (!now || (now.lost && !then.lost));
    return [
      lost && { finding: loadCodes.fail('load.gpu-lost', { part, message: `${part} was lost during the run` }) },
      uncorrectable.count > 0
        ? counted('fail', 'load.ecc', uncorrectable, 'uncorrectable memory errors')
        : corrected.count > MANY_CORRECTED_ERRORS * hours &&
          counted('fail', 'load.ecc', corrected, 'corrected memory errors'),
      nvlink.count > 0 && onLink(nvlink, MANY_NVLINK_ERRORS, 'NVLink errors'),
      crc.count > 0 && onLink(crc, MANY_NVLINK_CRC_ERRORS, 'NVLink CRC errors'),
      replays.count > MANY_PCIE_REPLAYS * hours && onLink(replays, MANY_PCIE_REPLAYS, 'PCIe replays'),
    ].flatMap((each) => each || []);
  });
}

/** A member that lost its link, even for a moment, or that carried nothing. */
function bondFaultOf(cohort: Cohort, node: string, { rail, port }: Rail) {
  if (!port?.bond || memberFaultsOf(port).length > 0) return null;
  const { name: bond, members, spreads } = port.bond;
  const portIn = ({ rdma }: Facts) => rdma?.value?.ports.find(({ name }) => name === port.name);
  for (const { after, facts } of cohort.memo(momentsOf).get(node) ?? []) {
    const [fault] = memberFaultsOf(portIn(facts) ?? port);
    if (fault) return { code: 'rdma.bond-member' as const, during: after, details: { ...fault, rail } };
  }
  const sent = members.map(({ name }) => interfaceRiseOf(cohort, node, name, 'tx_packets_phy'));
  const total = sum(sent.map(({ count }) => count));
  for (const [index, { name: part }] of members.entries()) {
    const as = (what: string) => ({ part, rail, message: `${part}, a member of ${bond} (${port.name}), ${what}` });
    const drops = riseOf(
      cohort,
      node,
      (facts) => portIn(facts)?.bond?.members.find(({ name }) => name === part)?.linkFailures,
    );
    if (drops.count > 0)
      return {
        code: 'rdma.bond-member' as const,
        during: drops.during.at(-1),
        details: as(`counted ${describeRise(drops, 'link failures')}`),
      };
    const isCounted = cohort
      .factsOf(node)
      .roce?.value?.interfaces.some(({ name, counters }) => name === part && counters?.tx_packets_phy);
    const own = sent[index]?.count ?? 0;
    if (spreads && isCounted && total > MIN_PACKETS_FOR_IDLE && own < IDLE_SHARE * total)
      return {
        code: 'rdma.bond-idle' as const,
        during: sent.flatMap(({ during }) => during)[0],
        details: as(`sent ${own} of the bond's ${total} packets`),
      };
  }
  return null;
}

/** What befell a port during the benchmarks. That it went down explains whatever it counted. */
function portFaultOf(cohort: Cohort, node: string, { rail, port, ways }: Rail) {
  const [down] = outagesOn(cohort, node, rail);
  if (down) {
    const evidence = [`${down.port.name} was active when the run began, and went down during ${down.after}`];
    return {
      code: 'rdma.port-down' as const,
      during: down.after,
      details: { ...inactiveDetails(down.port, rail), evidence },
    };
  }
  const ofBond = bondFaultOf(cohort, node, { rail, port, ways });
  if (ofBond) return ofBond;
  const risen = Object.entries(PORT_ALLOWANCES).flatMap(([name, hourly]) => {
    const rise = portRiseOf(cohort, node, rail, name);
    return rise && rise.count > hourly * hoursOn(cohort, node) ? { name, rise } : [];
  });
  if (!risen[0]) return null;
  const message = `${port?.name} counted ${risen.map(({ name, rise }) => describeRise(rise, name)).join('; ')}`;
  return {
    code: 'load.port-errors' as const,
    during: risen[0].rise.during.at(-1),
    details: { rail, part: port?.name, message },
  };
}

function portFindingsOf(cohort: Cohort): Map<string, Counted[]> {
  const faults = [...cohort.memo(layoutsOf)].flatMap(([node, { rails }]) =>
    rails.flatMap((each) => {
      const fault = portFaultOf(cohort, node, each);
      return fault ? { node, rail: each.rail, ...fault } : [];
    }),
  );
  const findings = new Map<string, Counted[]>();
  for (const alike of groupBy(faults, ({ node, rail }) => `${rail} ${leafOf(cohort, node, rail)}`).values()) {
    for (const { node, rail, code, during, details } of alike) {
      // Both ends of one cable count its errors, so two nodes alone cannot say whose end it is.
      const many = leafOf(cohort, node, rail)
        ? MIN_PORTS_FOR_FABRIC
        : Math.max(MIN_PORTS_FOR_FABRIC, cohort.nodes.length / NODES_A_LEAF);
      const shared = alike.length >= Math.min(many, Math.max(2, cohort.nodes.length));
      const severity = shared ? 'error' : 'fail';
      const finding =
        code === 'load.port-errors' ? loadCodes.at(severity, code, details) : portCodes.at(severity, code, details);
      append(findings, node, { finding, during });
    }
  }
  return findings;
}

/**
 * A benchmark that loses a port shows errors, hangs or a fall back to TCP, each with a remedy for another fault. Where the port
 * was down when the benchmark ended, or its bond was a member short, that is the finding. Only wrong data is never put down to it.
 */
export function unlessPortDown(cohort: Cohort, node: string, benchmark: Benchmark, judged: CheckOutcome): CheckOutcome {
  const { part, findings } = judged;
  if (isClear(judged) || findings.length === 0 || findings.some(({ code }) => code === 'nccl.wrong-data'))
    return judged;
  const rails =
    part.kind === 'rail' ? [part.rail] : benchmark.usesEveryPort?.(part) ? range(fabricPortCount(cohort.profile)) : [];
  const wasDown = (rail: number) => outagesOn(cohort, node, rail).some(({ after }) => after === benchmark.id);
  const causes = (cohort.memo(portFindingsOf).get(node) ?? []).flatMap(({ finding, during }) => {
    const { code, rail = -1 } = finding;
    const explains =
      wasDown(rail) || code === 'rdma.bond-idle' || (code === 'rdma.bond-member' && during === benchmark.id);
    return rails.includes(rail) && explains ? finding : [];
  });
  return causes.length > 0 ? { ...judged, ...outcome(causes, part) } : judged;
}

/** Damaged packets are sent again, so these slow a job and do not end it. */
function noiseFindings(cohort: Cohort, node: string): MaybeFinding[] {
  const minutes = minutesOn(cohort, node);
  return railsOn(cohort, node).map(({ rail, port }) => {
    const interfaces = cohort.factsOf(node).roce?.value?.interfaces.filter((each) => each.port === port?.name) ?? [];
    const rises = [
      ...Object.entries(PORT_WARNINGS).map(([what, most]) => ({
        what,
        most,
        rise: portRiseOf(cohort, node, rail, what),
      })),
      ...interfaces.map(({ name }) => ({
        what: `CRC errors on ${name}`,
        most: CRC_WARNING,
        rise: interfaceRiseOf(cohort, node, name, 'rx_crc_errors_phy'),
      })),
    ].flatMap(({ what, most, rise }) => (rise && rise.count > most * minutes ? describeRise(rise, what) : []));
    return (
      rises.length > 0 &&
      loadCodes.warn('load.port-errors', {
        rail,
        part: port?.name,
        message: `${port?.name} counted ${rises.join('; ')}`,
      })
    );
  });
}

function roceFindings(cohort: Cohort, node: string): MaybeFinding[] {
  return railsOn(cohort, node).map(({ rail, port }) => {
    if (port?.linkLayer !== 'Ethernet') return null;
    const rise = (names: RegExp) =>
      riseOf(
        cohort,
        node,
        ({ rdma, roce }) => {
          const own = rdma?.value?.ports.find(({ name }) => name === port.name)?.counters;
          const tables = [
            own,
            ...(roce?.value?.interfaces ?? []).map((each) => (each.port === port.name ? each.counters : null)),
          ];
          return sum(
            tables.flatMap((table) =>
              Object.entries(table ?? {}).map(([name, count]) => (names.test(name) ? Number(count) : 0)),
            ),
          );
        },
        INCAST,
      );
    const retransmits = rise(ROCE_COUNTERS.retransmits);
    const [discards, storms] = [rise(ROCE_COUNTERS.discards), rise(ROCE_COUNTERS.storms)];
    const faults = [
      isLossy(cohort.profile, retransmits.count, rise(ROCE_COUNTERS.packets).count) &&
        describeRise(retransmits, 'retransmits'),
      discards.count > 0 && describeRise(discards, 'discards'),
      storms.count > 0 && describeRise(storms, 'pause storms'),
    ].filter(Boolean);
    const message = `${port.name} counted ${faults.join('; ')}, with ${rise(ROCE_COUNTERS.pauses).count} pauses`;
    return faults.length > 0 && loadCodes.warn('load.roce', { part: port.name, rail, message });
  });
}

/** What the readings so far hold against the node, apart from its kernel log. */
export const counterFindings = (cohort: Cohort, node: string): Counted[] => [
  ...gpuFindings(cohort, node),
  ...(cohort.memo(portFindingsOf).get(node) ?? []),
  ...[...noiseFindings(cohort, node), ...roceFindings(cohort, node)].flatMap((finding) => (finding ? { finding } : [])),
];

export function newKernelFindings(cohort: Cohort, node: string): Finding[] {
  const after = cohort.memo(momentsOf).get(node)?.at(-1)?.facts ?? {};
  const known = new Set(cohort.factsOf(node).bootLog?.value?.events.map((event) => JSON.stringify(event)));
  return kernelFindings(
    (after.bootLog?.value?.events ?? []).filter((event) => !known.has(JSON.stringify(event))),
    after,
  );
}
