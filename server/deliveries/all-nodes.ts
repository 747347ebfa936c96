import { groupsOf } from '../../shared/collections.ts';
import type { Condition, Delivery } from '../../shared/delivery.ts';
import type { Finding } from '../../shared/finding.ts';
import { compressHostlist, expandHostlist } from '../../shared/hostlist.ts';
import type { Repair } from '../../shared/operations.ts';
import { plural } from '../../shared/text.ts';
import { type GroupFigure, type GroupResult, isPast } from '../engine/model/digest.ts';
import { needsGpus } from '../engine/model/hardware.ts';
import type { Terms } from '../store/deliveries.ts';
import type { RunSummary } from '../store/run-index.ts';

/** What a delivery asks of the stored evidence about one of its runs. */
export interface CountedRun {
  summary: RunSummary;
  /** The nodes that it tested under the delivery's profile. */
  tested(): ReadonlySet<string>;
  together(): GroupResult[];
  groupFigures(): GroupFigure[];
  /** The nodes that passed with every other. */
  everyPair(): ReadonlySet<string>;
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

/** The last result of each group, the worst first. Most runs have one group. */
function endingsOf(results: readonly GroupResult[]): GroupResult[] {
  return groupsOf(results, ({ group }) => group?.number)
    .flatMap((own) => own.slice(-1))
    .sort((a, b) => Number(!a.symptom) - Number(!b.symptom) || (a.busbwGBps ?? 0) - (b.busbwGBps ?? 0));
}

/** Judges the newest run that had every accepted node in it. An older, better one never stands in for it. */
export function allNodesOutcomeOf({ terms, runs, accepted, lastRepair, isUnchangedSince }: AllNodesCase): Outcome {
  const open = (text: string): Outcome => ({ state: 'open', text, allNodes: null });
  if (accepted.length === 0) return open('no accepted nodes have run together yet');
  const needed = accepted.filter(({ keptOut }) => !keptOut).map(({ name }) => name);
  const hasCollective = needsGpus(terms.profile) && terms.nodes.length > 1;
  const names = new Set(accepted.map(({ name }) => name));
  const membersOf = (groups: GroupResult[]) => new Set(groups.flatMap(({ hostlist }) => expandHostlist(hostlist)));
  function covers(groups: GroupResult[]): boolean {
    const members = membersOf(groups);
    return needed.every((node) => members.has(node));
  }
  /** What had every needed node in it: one group, or else all that the run was split into. */
  function groupsIn(run: CountedRun): GroupResult[] {
    const whole = run.together().findLast((each) => !each.group && covers([each]));
    if (whole) return [whole];
    const parts = endingsOf(
      run.together().filter(({ group, hostlist }) => group && expandHostlist(hostlist).some((node) => names.has(node))),
    );
    return covers(parts) ? parts : [];
  }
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

  const groups = groupsIn(run);
  const [group] = groups;
  const present = membersOf(groups);
  const isSplit = groups.length > 1;
  const allNodes = {
    run: id,
    attempt: group?.attempt ?? null,
    nodeCount: group ? present.size : accepted.length,
    busbwGBps: group?.busbwGBps ?? null,
    ...(isSplit && { groups: groups.length }),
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
    const [last] = endingsOf(each.together());
    if (last && (last.symptom || (each.tested().size > 0 && (last.busbwGBps ?? Infinity) < (floor ?? 0))))
      return open(`since run ${id}, ${plural(last.nodeCount, 'node')} together fell short in run ${each.summary.id}`);
  }
  const unmet = run
    .groupFigures()
    .find(({ reached, limits, lowerIsBetter }) =>
      limits.some(
        (limit) =>
          (!reached || isPast(reached.worst, limit, lowerIsBetter)) &&
          (!limit.provisional || terms.profile.provisional.length === 0),
      ),
    );
  if (unmet && terms.nodes.length > 1)
    return {
      state: 'open',
      text: `run ${id} did not show the agreed figure of nodes together in ${unmet.title}`,
      allNodes,
    };
  if (!group)
    return { state: 'met', text: `run ${id} tested all ${plural(accepted.length, 'accepted node')}`, allNodes };

  const absent = compressHostlist(accepted.map(({ name }) => name).filter((name) => !present.has(name)));
  const how = isSplit ? `in ${groups.length} groups (too many GPUs for one collective)` : 'together';
  const together = `${plural(present.size, 'node')} ${how}${absent && ` (without ${absent}, by waiver)`}`;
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
    text: `${together} reached ${group.busbwGBps} GB/s ${isSplit ? 'in the slowest group ' : ''}in run ${id}${against}`,
    allNodes,
  };
}

/** Any run since the last repair will do, if it had every accepted node as it is now. */
export function everyPairOutcomeOf({
  runs,
  accepted,
  lastRepair,
  isUnchangedSince,
}: AllNodesCase): Omit<Condition, 'id'> {
  const needed = accepted.filter(({ keptOut }) => !keptOut);
  const run = runs.findLast(
    ({ summary, tested, everyPair }) =>
      needed.length > 0 &&
      summary.state === 'done' &&
      summary.startedAt >= (lastRepair?.at ?? '') &&
      needed.every(({ name }) => everyPair().has(name) && tested().has(name) && isUnchangedSince(summary.id, name)),
  );
  const nodes = plural(needed.length, 'accepted node');
  return run
    ? { state: 'met', text: `run ${run.summary.id} measured every pair of ${nodes}` }
    : {
        state: 'open',
        text: `no run has measured every pair of ${nodes}${lastRepair ? ` since ${lastRepair.node} was repaired` : ''}`,
      };
}
