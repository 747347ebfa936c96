import type { Clock } from '../../shared/clock.ts';
import type { Finding } from '../../shared/finding.ts';
import type { Run } from '../../shared/verdict.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { RunSpec } from '../judge/evidence.ts';
import { testedNodesOf } from '../judge/evidence.ts';
import type { Judgement, NodeJudgement } from '../judge/judge-run.ts';
import type { NodeRecord } from '../judge/record.ts';
import { applyJudgement } from '../judge/record.ts';
import { reasonsAgainst } from '../judge/run-reasons.ts';
import type { Store } from '../store/store.ts';

const BUSY_CODES = ['agent.busy', 'gpu.busy'];

export interface Ending {
  judgement: Judgement;
  pairRounds: number;
  cancelled: boolean;
  cause?: string;
}

/** Turns a run's judgement into its nodes' records, and stores both. The gate changes even if storing fails. */
export function conclude(
  run: Run,
  spec: RunSpec,
  { judgement, pairRounds, cancelled, cause }: Ending,
  { store, fleet, clock }: { store: Store; fleet: Fleet; clock: Clock },
): Run {
  const startedAtMs = Date.parse(run.startedAt);
  const end = { run: run.id, atMs: clock.nowMs(), cancelled, startedAtMs };
  const records = new Map<string, NodeRecord>();
  const unfinished = new Map<string, NodeRecord>();
  for (const found of judgement.nodes) {
    const { node } = found;
    const judged = fleet.decisions.maintenanceOf(node, startedAtMs) ? withoutFailures(found) : found;
    // Of a borrowed partner, as of a cancelled run, only faults are kept.
    const faultsOnly = () => applyJudgement(fleet.recordOf(node), judged, { ...end, cancelled: true });
    const record = spec.borrowed?.includes(node) ? faultsOnly() : applyJudgement(fleet.recordOf(node), judged, end);
    // Giving way to a job costs a node this run, and not the pass that it has.
    const keepsPass = fleet.verdictOf(node).accepted && wasBusy(judged);
    if (keepsPass) unfinished.set(node, record);
    records.set(node, keepsPass ? faultsOnly() : record);
  }
  fleet.setRecords(records);

  const nodes = testedNodesOf(spec).map((name) => fleet.verdictOf(name, unfinished.get(name)));
  const fabric = judgement.fabric.filter(() => !cancelled).map((finding) => ({ ...finding, run: run.id }));
  const result = endedRun(run, { nodes, fabric, pairRounds, cancelled, causes: cause ? [cause] : [] }, end.atMs);
  store.transaction(() => {
    store.runs.update(result);
    for (const [name, record] of records) store.records.put(name, record);
  });
  return result;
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

/** What goes wrong during maintenance is reported, but not held against the node. */
function withoutFailures(judged: NodeJudgement): NodeJudgement {
  const excuse = (finding: Finding): Finding =>
    finding.severity === 'fail'
      ? { ...finding, severity: 'error', message: `${finding.message} (in maintenance)` }
      : finding;
  const outcomes = judged.outcomes.map(({ bar, ...each }) =>
    each.result === 'fail'
      ? { ...each, result: 'error' as const, findings: each.findings.map(excuse) }
      : { ...each, bar },
  );
  return { ...judged, outcomes };
}
