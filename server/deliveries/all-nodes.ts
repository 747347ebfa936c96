import type { Condition, Delivery } from '../../shared/delivery.ts';
import type { Finding } from '../../shared/finding.ts';
import { compressHostlist, expandHostlist } from '../../shared/hostlist.ts';
import type { Repair } from '../../shared/operations.ts';
import { plural } from '../../shared/text.ts';
import type { GroupResult } from '../engine/model/digest.ts';
import { needsGpus } from '../engine/model/hardware.ts';
import type { Terms } from '../store/deliveries.ts';
import type { RunSummary } from '../store/run-index.ts';

/** What a delivery asks of the stored evidence about one of its runs. */
export interface CountedRun {
  summary: RunSummary;
  /** The nodes that it tested under the delivery's profile. */
  tested(): ReadonlySet<string>;
  together(): GroupResult[];
  fabric(): Finding[];
}

export interface AllNodesCase {
  terms: Terms;
  runs: readonly CountedRun[];
  /** `keptOut` is set where a waiver excuses the node's own all-node check. */
  accepted: readonly { name: string; keptOut: boolean }[];
  lastRepair: Repair | undefined;
  /** Whether the node has the parts and the software that it had in that run. */
  isUnchangedSince(runId: string, node: string): boolean;
}

type Outcome = Omit<Condition, 'id'> & { allNodes: Delivery['allNodes'] };

/** Judges the newest run that had every accepted node in it. An older, better one never stands in for it. */
export function allNodesOutcomeOf({ terms, runs, accepted, lastRepair, isUnchangedSince }: AllNodesCase): Outcome {
  const open = (text: string): Outcome => ({ state: 'open', text, allNodes: null });
  if (accepted.length === 0) return open('no accepted nodes have run together yet');
  const needed = accepted.filter(({ keptOut }) => !keptOut).map(({ name }) => name);
  const hasCollective = needsGpus(terms.profile) && terms.nodes.length > 1;
  const groupsIn = (run: CountedRun) =>
    run.together().filter(({ hostlist }) => {
      const members = new Set(expandHostlist(hostlist));
      return needed.every((node) => members.has(node));
    });
  const faultIn = (run: CountedRun) => run.fabric().find(({ severity }) => severity !== 'warn');
  const run = runs.findLast(
    (each) =>
      each.summary.state === 'done' &&
      !each.summary.rolling &&
      accepted.every(({ name }) => each.tested().has(name)) &&
      (!hasCollective || groupsIn(each).length > 0 || faultIn(each) !== undefined),
  );
  if (!run)
    return open(`no run under the agreed profile has had all ${plural(accepted.length, 'accepted node')} together`);

  const { id, startedAt } = run.summary;
  if (lastRepair && startedAt < lastRepair.at)
    return open(`no run has had all nodes together since ${lastRepair.node} was repaired`);
  const changed = accepted.filter(({ name }) => !isUnchangedSince(id, name)).map(({ name }) => name);
  if (changed.length > 0)
    return open(`no run has had all nodes together since parts or software of ${compressHostlist(changed)} changed`);

  const group = groupsIn(run).at(-1);
  const allNodes = {
    run: id,
    attempt: group?.attempt ?? null,
    nodeCount: group?.nodeCount ?? accepted.length,
    busbwGBps: group?.busbwGBps ?? null,
  };
  // A fault in the fabric stands until all nodes run clean again: a retest inside one leaf cannot clear it.
  const since = runs.slice(runs.indexOf(run));
  for (const each of since) {
    const fault = faultIn(each);
    const state = fault?.severity === 'fail' && each.tested().size > 0 ? 'failed' : 'open';
    if (fault) return { state, text: `run ${each.summary.id} found ${fault.code}: ${fault.message}`, allNodes };
  }
  const floor = terms.minAllNodesGBps;
  for (const each of since.slice(1)) {
    const last = each.together().at(-1);
    if (last && (last.symptom || (each.tested().size > 0 && (last.busbwGBps ?? Infinity) < (floor ?? 0))))
      return open(`since run ${id}, ${plural(last.nodeCount, 'node')} together fell short in run ${each.summary.id}`);
  }
  if (!group)
    return { state: 'met', text: `run ${id} tested all ${plural(accepted.length, 'accepted node')}`, allNodes };

  const present = new Set(expandHostlist(group.hostlist));
  const absent = compressHostlist(accepted.map(({ name }) => name).filter((name) => !present.has(name)));
  const together = `${plural(group.nodeCount, 'node')} together${absent && ` (without ${absent}, by waiver)`}`;
  if (group.symptom)
    return { state: 'open', text: `${together} did not finish well in run ${id} (${group.symptom})`, allNodes };
  if (group.busbwGBps === null)
    return floor === null
      ? { state: 'met', text: `${together} passed in run ${id}`, allNodes }
      : {
          state: 'open',
          text: 'the profile runs no all-reduce over all nodes, so the agreed floor cannot be judged',
          allNodes,
        };
  const isLow = floor !== null && group.busbwGBps < floor;
  const against = floor === null ? '' : `, ${isLow ? 'below' : 'against'} the agreed floor of ${floor} GB/s`;
  return {
    state: isLow ? 'failed' : 'met',
    text: `${together} reached ${group.busbwGBps} GB/s in run ${id}${against}`,
    allNodes,
  };
}
