import type { Clock } from '../../shared/clock.ts';
import { naturalOrder } from '../../shared/collections.ts';
import type { Finding } from '../../shared/finding.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import type { Run } from '../../shared/verdict.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import type { NodeJudgement } from '../engine/judge/judge-run.ts';
import { isClear } from '../engine/model/outcome.ts';
import { type RunSpec, testedNodesOf } from '../engine/model/run.ts';
import { applyJudgement, type NodeRecord } from '../engine/verdict/record.ts';
import { reasonsAgainst } from '../engine/verdict/status.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Store } from '../store/store.ts';
import type { Ending } from './drive.ts';

export const BUSY_CODES = ['agent.busy', 'gpu.busy'];

/**
 * Turns a run's judgement into its nodes' records, a few at a time. The gate changes even if storing fails.
 * The run's own end is stored last: after a crash before it, the same judgement is applied again, which changes nothing.
 */
export function createConclusion(
  run: Run,
  spec: RunSpec,
  { store, fleet, clock }: { store: Store; fleet: Fleet; clock: Clock },
) {
  const startedAtMs = Date.parse(run.startedAt);
  const borrowed = new Set(spec.borrowed);
  const unfinished = new Map<string, NodeRecord>();
  let endedAtMs: number | undefined;
  let storeError: unknown;

  function recordAfter(found: NodeJudgement, cancelled: boolean): NodeRecord {
    const { node } = found;
    endedAtMs ??= clock.nowMs();
    const end = { run: run.id, atMs: endedAtMs, cancelled, startedAtMs };
    const judged = fleet.decisions.maintenanceOf(node, startedAtMs) ? withoutFailures(found) : found;
    const faultsOnly = () => applyJudgement(CATALOGUE, fleet.recordOf(node), judged, { ...end, cancelled: true });
    if (borrowed.has(node)) return faultsOnly();
    const record = applyJudgement(CATALOGUE, fleet.recordOf(node), judged, end);
    // Giving way to a job costs a node this run, and not the pass that it has.
    const gaveWay = wasBusy(judged) || (spec.scheduled && lacksOnlyPartners(judged));
    if (!gaveWay || !fleet.verdictOf(node).accepted) return record;
    unfinished.set(node, record);
    return faultsOnly();
  }

  return {
    apply(some: readonly NodeJudgement[], cancelled: boolean): void {
      fleet.setRecords(new Map(some.map((found) => [found.node, recordAfter(found, cancelled)])));
      try {
        store.transaction(() => {
          for (const { node } of some) store.records.put(node, fleet.recordOf(node));
        });
      } catch (error) {
        storeError ??= error;
      }
    },

    end({ pairRounds, cancelled, ...ending }: Ending, given: string[] = []): Run {
      if (storeError) throw storeError;
      const absent = spec.launch?.absent ?? [];
      const names = [...testedNodesOf(spec), ...absent.flatMap(({ nodes }) => nodes)].sort(naturalOrder);
      const nodes = names.map((name) => fleet.verdictOf(name, unfinished.get(name)));
      const causes = [...given, ...absent.map(({ nodes, why }) => `${compressHostlist(nodes)} not tested: ${why}`)];
      const fabric = ending.fabric.filter(() => !cancelled).map((finding) => ({ ...finding, run: run.id }));
      const result = endedRun(run, { nodes, fabric, pairRounds, cancelled, causes }, endedAtMs ?? clock.nowMs());
      store.runs.update(result);
      fleet.events.emit('run-ended', result, spec);
      return result;
    },
  };
}

export function endedRun(
  run: Run,
  {
    cancelled,
    causes,
    ...found
  }: Pick<Run, 'nodes' | 'fabric' | 'pairRounds'> & { cancelled: boolean; causes: string[] },
  atMs: number,
): Run {
  const reasons = [...causes, ...reasonsAgainst(found.nodes, found.fabric, cancelled)];
  const state = cancelled ? 'cancelled' : 'done';
  return { ...run, ...found, state, accepted: reasons.length === 0, reasons, endedAt: new Date(atMs).toISOString() };
}

const wasBusy = ({ outcomes }: NodeJudgement): boolean =>
  outcomes.some(({ findings }) => findings.some(({ code }) => BUSY_CODES.includes(code)));

/** Nothing was found, and something went unmeasured, as when jobs take the rest of a small run. */
const lacksOnlyPartners = ({ outcomes }: NodeJudgement): boolean =>
  !outcomes.every(isClear) &&
  outcomes.every(
    (each) =>
      isClear(each) || (each.findings.length === 0 && !['fabric', 'outage', 'shared'].includes(each.cause?.kind ?? '')),
  );

/** What goes wrong during maintenance is reported, but not held against the node. */
function withoutFailures(judged: NodeJudgement): NodeJudgement {
  const excuse = (finding: Finding): Finding =>
    finding.severity === 'fail'
      ? { ...finding, severity: 'error', message: `${finding.message} (in maintenance)` }
      : finding;
  const outcomes = judged.outcomes.map(({ bar: floor, ...each }) =>
    each.result === 'fail'
      ? { ...each, result: 'error' as const, inMaintenance: true, findings: each.findings.map(excuse) }
      : { ...each, bar: floor },
  );
  return { ...judged, outcomes };
}
