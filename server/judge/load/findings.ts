import { groupBy } from '../../../shared/collections.ts';
import type { Gpu } from '../../../shared/facts/gpus.ts';
import type { Finding } from '../../../shared/finding.ts';
import { sum } from '../../../shared/stats.ts';
import type { Cohort, MaybeFinding } from '../check.ts';
import { defineCodes } from '../check.ts';
import { kernelFindings } from '../checks/kernel.ts';
import { isLossy, ROCE_COUNTERS } from '../link/roce-counters.ts';
import { gpuName } from '../parts.ts';
import { railsOf } from '../rails.ts';
import type { Rise } from './series.ts';
import { describeRise, momentsOf, portRiseOf, riseOf } from './series.ts';

/** Failing memory counts thousands a second; sound memory, now and then one. */
const MANY_CORRECTED_ERRORS = 1000;
const MANY_PCIE_REPLAYS = 1000;
/** The rise that each may have in an hour. NVSentinel allows 120 symbol errors, and none of the others. */
const PORT_ALLOWANCES = {
  link_downed: 0,
  local_link_integrity_errors: 0,
  excessive_buffer_overrun_errors: 0,
  symbol_error: 120,
};
/** This many nodes with errors on one rail point to the switch. */
const MIN_NODES_FOR_FABRIC = 3;
/** Overloading a port is the point of this benchmark, and it judges what follows by itself. */
const INCAST = 'roce.incast';

export const loadCodes = defineCodes({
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
      "A GPU's NVLinks counted errors, or its PCIe link many replays, during the benchmarks. It fails if they rose in a burn-in and at another reading too",
    remedy: 'Retest. If they rise again, have the GPU reseated.',
  },
  'load.port-errors': {
    meaning:
      'A port dropped its link or counted errors during the benchmarks. An error, not a failure, where many on its rail did',
    remedy:
      'Likely the cable: clean or replace it, and its transceivers. If many ports are affected, check their switch.',
  },
  'load.roce': {
    meaning:
      'A RoCE port retransmitted, discarded packets or counted a pause storm during the benchmarks. Any hop may be the cause, so it only warns',
    remedy: 'Check PFC and ECN on the adapter and on every switch of the path, and the cable.',
  },
});

function gpuFindings(cohort: Cohort, node: string): MaybeFinding[] {
  const last = cohort.memo(momentsOf).get(node)?.at(-1)?.facts.gpus?.value;
  return (cohort.factsOf(node).gpus?.value?.gpus ?? []).flatMap((then) => {
    const rise = (counterOf: (gpu: Gpu) => number | null) =>
      riseOf(cohort, node, ({ gpus }) => {
        const gpu = gpus?.value?.gpus.find(({ uuid }) => uuid === then.uuid);
        return gpu && counterOf(gpu);
      });
    const part = gpuName(then);
    const counted = (risen: Rise, what: string) => ({
      part,
      observed: risen.count,
      message: `${part} counted ${describeRise(risen, what)}`,
    });
    const linkSeverity = ({ steps, during }: Rise) => (steps > 1 && during.includes('burn-in') ? 'fail' : 'warn');

    const uncorrectable = rise(({ ecc }) => ecc.sinceBoot.uncorrectable);
    const corrected = rise(({ ecc }) => ecc.sinceBoot.correctable);
    const replays = rise(({ pcie }) => pcie.replays);
    const nvlink = riseOf(cohort, node, (facts) => {
      const links = facts.nvlink?.value?.gpus.find((gpu) => gpu.index === then.index)?.links;
      return links && sum(links.flatMap(({ errors }) => Object.values(errors).map(Number)));
    });
    const now = last?.gpus.find(({ uuid }) => uuid === then.uuid);
    return [
      last &&
        (!now || (now.lost && !then.lost)) &&
        loadCodes.fail('load.gpu-lost', { part, message: `${part} was lost during the run` }),
      uncorrectable.count > 0
        ? loadCodes.fail('load.ecc', counted(uncorrectable, 'uncorrectable memory errors'))
        : corrected.count > MANY_CORRECTED_ERRORS &&
          loadCodes.fail('load.ecc', counted(corrected, 'corrected memory errors')),
      nvlink.count > 0 && loadCodes.at(linkSeverity(nvlink), 'load.gpu-link', counted(nvlink, 'NVLink errors')),
      replays.count > MANY_PCIE_REPLAYS &&
        loadCodes.at(linkSeverity(replays), 'load.gpu-link', counted(replays, 'PCIe replays')),
    ];
  });
}

function portFindingsOf(cohort: Cohort): Map<string, { finding: Finding }[]> {
  const rises = [...cohort.memo(railsOf)].flatMap(([node, rails]) => {
    const elapsedMs = (cohort.closingProbeOf(node)?.endedAtMs ?? 0) - (cohort.probeOf(node)?.startedAtMs ?? 0);
    return rails.flatMap(({ rail, port }) => {
      const risen = Object.entries(PORT_ALLOWANCES).flatMap(([name, hourly]) => {
        const rise = portRiseOf(cohort, node, rail, name);
        return rise && rise.count > hourly * Math.max(1, elapsedMs / 3_600_000) ? describeRise(rise, name) : [];
      });
      return port && risen.length > 0
        ? [{ node, rail, part: port.name, message: `${port.name} counted ${risen.join('; ')}` }]
        : [];
    });
  });
  const byRail = groupBy(rises, ({ rail }) => rail);
  const findings = rises.map(({ node, ...details }) => {
    // Both ends of one cable count its errors, so two nodes alone cannot say whose end it is.
    const shared =
      (byRail.get(details.rail)?.length ?? 0) >= Math.min(MIN_NODES_FOR_FABRIC, Math.max(2, cohort.nodes.length));
    return { node, finding: loadCodes.at(shared ? 'error' : 'fail', 'load.port-errors', details) };
  });
  return groupBy(findings, ({ node }) => node);
}

function roceFindings(cohort: Cohort, node: string): MaybeFinding[] {
  return (cohort.memo(railsOf).get(node) ?? []).map(({ rail, port }) => {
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
export const counterFindings = (cohort: Cohort, node: string): MaybeFinding[] => [
  ...gpuFindings(cohort, node),
  ...(cohort.memo(portFindingsOf).get(node) ?? []).map(({ finding }) => finding),
  ...roceFindings(cohort, node),
];

export function newKernelFindings(cohort: Cohort, node: string): Finding[] {
  const after = cohort.memo(momentsOf).get(node)?.at(-1)?.facts ?? {};
  const known = new Set(cohort.factsOf(node).bootLog?.value?.events.map((event) => JSON.stringify(event)));
  return kernelFindings(
    (after.bootLog?.value?.events ?? []).filter((event) => !known.has(JSON.stringify(event))),
    after,
  );
}
