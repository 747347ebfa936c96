import { createHash } from 'node:crypto';
import { groupsOf } from '../../shared/collections.ts';
import {
  type Condition,
  DELIVERY_STATUSES,
  type Delivery,
  type DeliveryStatus,
  mustPassOf,
} from '../../shared/delivery.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import type { Repair } from '../../shared/operations.ts';
import { hasExcused } from '../../shared/operations.ts';
import { plural } from '../../shared/text.ts';
import { describeInferred } from '../engine/judge/infer.ts';
import { type AllNodesCase, allNodesOutcomeOf, everyPairOutcomeOf } from './all-nodes.ts';
import { burnInSummaryOf, isBurntIn } from './burn-in.ts';
import { deliveryStatusOf, type NodeCase } from './node-status.ts';
import { asksEveryPair } from './terms.ts';
import { todoOf } from './todo.ts';

export interface DeliveryCase extends Pick<AllNodesCase, 'terms' | 'runs' | 'isUnchangedSince'> {
  name: string;
  nodes: readonly NodeCase[];
  /** Of all its nodes, the oldest first. */
  repairs: Repair[];
}

type Assessment = Omit<Delivery, 'name' | 'terms' | 'signature' | 'createdAt' | 'createdBy' | 'simulated'>;

const STATUS_WORDS: Record<Exclude<DeliveryStatus, 'accepted'>, string> = {
  failed: 'failed',
  'wrong-parts': "with serials that differ from the vendor's list",
  missing: 'never appeared',
  pending: 'not yet passed',
};

/** Whether a delivery meets its terms, and what is left to do. It is pure. */
export function assess(given: DeliveryCase): Assessment {
  const { name, terms, runs, repairs } = given;
  const judged = given.nodes.map(deliveryStatusOf);
  const nodes = judged.map(({ node }) => node);
  const having = (status: DeliveryStatus) => nodes.filter((node) => node.standing === status);
  const unreadable = judged.flatMap(({ node, lacksOnlySerials }) => (lacksOnlySerials ? node : []));
  const accepted = having('accepted');
  const needed = mustPassOf(given);

  // Before the first run has ended, agents may still be joining.
  const mayYetPass =
    accepted.length +
    having('pending').length +
    (runs.some(({ summary }) => summary.state === 'done') ? 0 : having('missing').length);
  const keptOut = new Set(given.nodes.filter(({ ranWithOthers }) => !ranWithOthers).map((node) => node.name));
  const members = accepted.map((node) => ({ name: node.name, keptOut: keptOut.has(node.name) }));
  const ofAll = { ...given, accepted: members, lastRepair: repairs.at(-1) };
  const { allNodes, ...together } = allNodesOutcomeOf(ofAll);
  const { inferred = [] } = terms.profile;
  const values = describeInferred(terms.profile);
  const provisional = [
    ...inferred.map((path, index) =>
      index === inferred.length - 1 ? `${path} (inferred from the fleet${values ? `: ${values}` : ''})` : path,
    ),
    ...terms.profile.provisional,
  ];
  const running = runs.filter(({ summary }) => summary.state === 'running').map(({ summary }) => summary.id);
  const conditions: Condition[] = [
    {
      id: 'nodes',
      state: accepted.length >= needed ? 'met' : mayYetPass < needed ? 'failed' : 'open',
      text: `${accepted.length} of ${plural(nodes.length, 'node')} accepted, and the terms ask for ${needed === nodes.length ? 'all' : needed}`,
    },
    { id: 'all-nodes', ...together },
    ...(asksEveryPair(terms) ? [{ id: 'pairs' as const, ...everyPairOutcomeOf(ofAll) }] : []),
    provisional.length === 0
      ? { id: 'limits', state: 'met', text: `every limit of the profile ${terms.profile.name} is agreed` }
      : {
          id: 'limits',
          state: 'open',
          text: `the profile ${terms.profile.name} has provisional limits: ${provisional.join(', ')}`,
        },
    running.length === 0
      ? { id: 'idle', state: 'met', text: 'no run is under way on its nodes' }
      : { id: 'idle', state: 'open', text: `run ${running.join(' and run ')} has not ended` },
  ];

  const unmet = conditions.filter(({ state }) => state !== 'met');
  const shortfalls = DELIVERY_STATUSES.flatMap((status) => {
    const group = having(status);
    if (status === 'accepted' || group.length === 0) return [];
    return `${plural(group.length, 'node')} ${STATUS_WORDS[status]}: ${compressHostlist(group.map((node) => node.name))}`;
  });
  const inForce = given.nodes.flatMap(({ verdict }) => verdict.waivers);
  const uses = inForce.filter(hasExcused);
  const idle = inForce.filter((waiver) => !hasExcused(waiver)).map(({ id }) => id);
  const grounds = {
    conditions,
    nodes,
    allNodes,
    repairs,
    substitutions: judged.flatMap(({ substitutions }) => substitutions),
    waivers: groupsOf(uses, ({ id }) => id).map(([{ findings: _f, unmeasured: _u, ...waiver }]) => waiver),
  };
  const counted = given.nodes.filter((_, index) => accepted.length < needed || nodes[index]?.standing === 'accepted');
  const unburnt = counted.flatMap((node) => (node.joined && node.burnIn && !isBurntIn(node.burnIn) ? node.name : []));
  const revision = createHash('sha256')
    .update(JSON.stringify([terms, grounds, ...idle]))
    .digest('hex')
    .slice(0, 16);
  return {
    state: unmet.some(({ state }) => state === 'failed') ? 'refused' : unmet.length > 0 ? 'pending' : 'ready',
    accepted: unmet.length === 0,
    revision,
    reasons: unmet.flatMap(({ id, text }) => (id === 'nodes' ? [text, ...shortfalls] : text)),
    todo: todoOf({ name, revision, terms, conditions, nodes, unreadable, unburnt, hasRun: runs.length > 0 }),
    ...grounds,
    ...(terms.plan === 'burn-in' && {
      burnIn: burnInSummaryOf(
        counted.flatMap(({ burnIn }) => burnIn ?? []),
        terms,
      ),
    }),
    runs: runs.map(({ summary }) => summary),
  };
}
