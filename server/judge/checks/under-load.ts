import { groupBy } from '../../../shared/collections.ts';
import type { FactKind, Facts } from '../../../shared/facts/index.ts';
import type { NvlinkGpu } from '../../../shared/facts/nvlink.ts';
import type { Finding } from '../../../shared/finding.ts';
import { sum } from '../../../shared/stats.ts';
import { type Cohort, defineCheck, defineCodes, type MaybeFinding, outcome, skip, unmeasured } from '../check.ts';
import { attemptId } from '../evidence.ts';
import { gpuName } from '../parts.ts';
import { railsOf } from '../rails.ts';
import { kernelFindings } from './kernel.ts';
import { agentCodes, probeFailure } from './probe.ts';

/** What is read again after the benchmarks. */
export const CLOSING_FACTS: FactKind[] = ['gpus', 'nvlink', 'rdma', 'bootLog'];

/** Failing memory counts thousands a second; sound memory, now and then one. */
const MANY_CORRECTED_ERRORS = 1000;
const MANY_PCIE_REPLAYS = 1000;
/** The rise that each may have in a run. NVSentinel allows 120 symbol errors an hour, and none of the others. */
const PORT_ALLOWANCES = {
  link_downed: 0,
  local_link_integrity_errors: 0,
  excessive_buffer_overrun_errors: 0,
  symbol_error: 120,
};
/** This many nodes with errors on one rail point to the switch. */
const MIN_NODES_FOR_FABRIC = 3;

const codes = defineCodes({
  'load.ecc': {
    meaning: 'A GPU had an uncorrectable memory error, or a flood of corrected ones, during the benchmarks',
    remedy: 'Reboot and retest. If it happens again, have the GPU replaced.',
  },
  'load.gpu-lost': {
    meaning: 'A GPU was lost during the benchmarks',
    remedy: 'Power-cycle the node and retest. If it happens again, have its power, cooling and seating checked.',
  },
  'load.gpu-link': {
    meaning: "A GPU's NVLinks counted errors, or its PCIe link many replays, during the benchmarks",
    remedy: 'Retest. If they rise again, have the GPU reseated.',
  },
  'load.port-errors': {
    meaning:
      'A port dropped its link or counted errors during the benchmarks. An error, not a failure, where many on its rail did',
    remedy:
      'Likely the cable: clean or replace it, and its transceivers. If many ports are affected, check their switch.',
  },
});

/** A counter that is unknown at either end, or was reset, has not risen. */
function riseOf(before: number | string | null | undefined, after: number | string | null | undefined): number {
  return before === null || before === undefined || after === null || after === undefined
    ? 0
    : Math.max(0, Number(after) - Number(before));
}

function gpuFindings(before: Facts, after: Facts): MaybeFinding[] {
  const linkErrorsOf = (gpus: NvlinkGpu[] | undefined, index: number) => {
    const links = gpus?.find((gpu) => gpu.index === index)?.links;
    return links && sum(links.flatMap(({ errors }) => Object.values(errors).map(Number)));
  };
  return (before.gpus?.value?.gpus ?? []).flatMap((then) => {
    const now = after.gpus?.value?.gpus.find(({ uuid }) => uuid === then.uuid);
    const part = gpuName(then);
    const counted = (observed: number, what: string) => ({
      part,
      observed,
      message: `${part} counted ${observed} ${what} during the run`,
    });
    const uncorrectable = riseOf(then.ecc.sinceBoot.uncorrectable, now?.ecc.sinceBoot.uncorrectable);
    const corrected = riseOf(then.ecc.sinceBoot.correctable, now?.ecc.sinceBoot.correctable);
    const nvlink = riseOf(
      linkErrorsOf(before.nvlink?.value?.gpus, then.index),
      linkErrorsOf(after.nvlink?.value?.gpus, then.index),
    );
    const replays = riseOf(then.pcie.replays, now?.pcie.replays);
    return [
      after.gpus?.value &&
        (!now || (now.lost && !then.lost)) &&
        codes.fail('load.gpu-lost', { part, message: `${part} was lost during the run` }),
      uncorrectable > 0
        ? codes.fail('load.ecc', counted(uncorrectable, 'uncorrectable memory errors'))
        : corrected > MANY_CORRECTED_ERRORS && codes.fail('load.ecc', counted(corrected, 'corrected memory errors')),
      nvlink > 0 && codes.warn('load.gpu-link', counted(nvlink, 'NVLink errors')),
      replays > MANY_PCIE_REPLAYS && codes.warn('load.gpu-link', counted(replays, 'PCIe replays')),
    ];
  });
}

function portFindingsOf(cohort: Cohort): Map<string, { finding: Finding }[]> {
  const rises = [...cohort.memo(railsOf)].flatMap(([node, rails]) =>
    rails.flatMap(({ rail, port }) => {
      const now = cohort
        .closingProbeOf(node)
        ?.results[0]?.facts.rdma?.value?.ports.find(({ name }) => name === port?.name);
      const risen = Object.entries(PORT_ALLOWANCES).flatMap(([name, allowance]) => {
        const rise = riseOf(port?.counters[name], now?.counters[name]);
        return rise > allowance ? [`${rise} ${name}`] : [];
      });
      return port && risen.length > 0
        ? [{ node, rail, part: port.name, message: `${port.name} counted ${risen.join(', ')} during the run` }]
        : [];
    }),
  );
  const byRail = groupBy(rises, ({ rail }) => rail);
  const findings = rises.map(({ node, ...details }) => {
    // Both ends of one cable count its errors, so two nodes alone cannot say whose end it is.
    const shared =
      (byRail.get(details.rail)?.length ?? 0) >= Math.min(MIN_NODES_FOR_FABRIC, Math.max(2, cohort.nodes.length));
    return { node, finding: codes.at(shared ? 'error' : 'fail', 'load.port-errors', details) };
  });
  return groupBy(findings, ({ node }) => node);
}

export const underLoad = defineCheck({
  id: 'load',
  summary:
    'The benchmarks caused no memory, link or kernel errors, by a second reading of the counters at the end of the run.',
  scope: 'node',
  needs: [],
  dependsOn: [],
  limits: [],
  codes: [codes],
  judge({ node, cohort }) {
    if (!cohort.memo(loadedNodesOf).has(node)) return [skip('no benchmark ran')];
    const closing = cohort.closingProbeOf(node);
    const result = closing?.results[0];
    if (!closing || !result) return [unmeasured('the run ended before the counters were read again')];
    if (result.interruption)
      return [outcome([agentCodes.error('agent.unreachable', { message: result.interruption.message })])];

    const [before, after] = [cohort.factsOf(node), result.facts];
    const known = new Set(before.bootLog?.value?.events.map((event) => JSON.stringify(event)));
    const events = (after.bootLog?.value?.events ?? []).filter((event) => !known.has(JSON.stringify(event)));
    const findings = [
      ...CLOSING_FACTS.map(
        (kind) => before[kind]?.value && !after[kind]?.value && probeFailure(kind, after[kind]?.error),
      ),
      ...gpuFindings(before, after),
      ...(cohort.memo(portFindingsOf).get(node) ?? []).map(({ finding }) => finding),
    ];
    const evidence = `attempt ${attemptId(closing)}: the probes after the benchmarks`;
    const citing = (finding: MaybeFinding) => finding && { ...finding, evidence: [...finding.evidence, evidence] };
    // Apart from the rest, since only a fatal event needs a reboot to clear.
    const logged = outcome(kernelFindings(events, after).map(citing), 'kernel log');
    return [outcome(findings.map(citing)), { ...logged, bootId: after.bootLog?.value?.bootId ?? undefined }];
  },
});

/** The nodes on which a benchmark really ran. */
export function loadedNodesOf({ attempts }: Cohort): Set<string> {
  return new Set(
    attempts.flatMap(({ results }) => results.flatMap(({ node, interruption }) => (interruption ? [] : [node]))),
  );
}
