import { append, groupBy, range } from '../../../shared/collections.ts';
import type { Facts } from '../../../shared/facts/index.ts';
import { sum } from '../../../shared/stats.ts';
import { MIN_PORTS_FOR_FABRIC } from '../locate/neighbours.ts';
import { allowedErrorsOf } from '../model/burn-in.ts';
import type { Benchmark, Cohort } from '../model/check.ts';
import { fabricPortCount } from '../model/hardware.ts';
import type { Rail } from '../model/layout.ts';
import { type CheckOutcome, isClear, type MaybeFinding, outcome } from '../model/outcome.ts';
import { inactiveDetails, loadCodes, portCodes } from './codes.ts';
import {
  type Counted,
  describeRise,
  hoursOn,
  minutesOn,
  momentsOf,
  outagesOn,
  portRiseOf,
  riseOf,
} from './counters.ts';
import { layoutsOf, leafOf, railsOn } from './layout.ts';
import { memberFaultsOf } from './links.ts';
import { isLossy, ROCE_COUNTERS } from './roce.ts';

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

const interfaceRiseOf = (cohort: Cohort, node: string, name: string, counter: string) =>
  riseOf(cohort, node, ({ roce }) => roce?.value?.interfaces.find((each) => each.name === name)?.counters?.[counter]);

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
    // A burn-in with a term on errors counts its own dropped links.
    const isBurnIns = name === 'link_downed' && allowedErrorsOf(cohort) !== undefined;
    const rise = portRiseOf(cohort, node, rail, name, isBurnIns ? 'burn-in' : undefined);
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

/** Whether so many ports of its leaf point at the switch. Both ends of one cable count its errors, so two nodes alone cannot say whose end it is. */
export function isSharedAmong(cohort: Cohort, node: string, rail: number, ports: number): boolean {
  const many = leafOf(cohort, node, rail)
    ? MIN_PORTS_FOR_FABRIC
    : Math.max(MIN_PORTS_FOR_FABRIC, cohort.nodes.length / NODES_A_LEAF);
  return ports >= Math.min(many, Math.max(2, cohort.nodes.length));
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
      const severity = isSharedAmong(cohort, node, rail, alike.length) ? 'error' : 'fail';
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

export const portFindings = (cohort: Cohort, node: string): Counted[] => [
  ...(cohort.memo(portFindingsOf).get(node) ?? []),
  ...[...noiseFindings(cohort, node), ...roceFindings(cohort, node)].flatMap((finding) => (finding ? { finding } : [])),
];
