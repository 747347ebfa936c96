import { groupBy, range } from '../../../../shared/collections.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { roundTo, sum } from '../../../../shared/stats.ts';
import { attemptsAt, eligibleIn, historyOf, LINK_DEADLINE_MS } from '../../kit/attempts.ts';
import { leafOf, lineRateGbpsOf, railsOn } from '../../kit/layout.ts';
import { type Network, railNetworks } from '../../kit/networks.ts';
import { hasFailed } from '../../kit/parts.ts';
import { hasPerftest, rdmaMemberOf, withQueuePairs } from '../../kit/perftest.ts';
import { isLossy, ROCE_COUNTERS, roceLimits } from '../../kit/roce.ts';
import type { Cohort } from '../../model/check.ts';
import { type CheckOutcome, skip, unmeasured } from '../../model/outcome.ts';
import { defineLimits, shareSchema } from '../../model/profile.ts';
import type { Measured } from '../../model/reading.ts';
import { type IncastTask, incastKind } from './task.ts';

const GROUP_SIZE = 4;
const MIN_GROUP_SIZE = 3;
const TRIES = 3;
const USUAL_MIN_SHARE = 0.8;

export const incastLimits = defineLimits('roce', {
  minIncastShare: shareSchema
    .optional()
    .describe(`What several senders together must get into one port, of its line rate; by default ${USUAL_MIN_SHARE}`),
});

export type IncastFault = 'discards' | 'loss' | 'no-notices' | 'slow' | 'uncounted';

export interface IncastReading {
  id: string;
  fault: IncastFault | null;
  /** The nodes at which it showed. */
  nodes: string[];
  summary: string;
}

export interface IncastTarget {
  rail: number;
  node: string;
  senders: string[];
  readings: IncastReading[];
  state: 'open' | 'good' | 'bad';
}

function readingOfIncast(cohort: Cohort, { id, attempt, nodes, trouble, values }: Measured): IncastReading {
  const { profile } = cohort;
  const count = (index: number, names: RegExp) => {
    const risen = Object.entries(attempt.results[index]?.facts.rdmaLink?.value?.rises ?? {}).filter(([name]) =>
      names.test(name),
    );
    return risen.length > 0 ? sum(risen.map(([, rise]) => rise)) : null;
  };
  const total = (names: RegExp) => sum(nodes.map((_, index) => count(index, names) ?? 0));
  const { retransmits, packets, discards, pauses, notices } = ROCE_COUNTERS;
  const Gbps = values[0]?.value ?? 0;
  const counts = `${total(retransmits)} retransmits, ${count(0, discards) ?? 0} discards, ${total(pauses)} pauses and ${total(notices)} congestion notices`;
  const summary = `${nodes.length - 1} senders to ${nodes[0]}: ${trouble?.detail ?? `${roundTo(Gbps, 1)} Gb/s`}, with ${counts}`;
  const as = (fault: IncastFault | null, where = nodes.slice(0, 1)) => ({ id, fault, nodes: where, summary });

  const lossy = nodes.filter(
    (_, index) => index > 0 && isLossy(profile, count(index, retransmits) ?? 0, count(index, packets) ?? 0),
  );
  const floorGbps = (incastLimits.of(profile).minIncastShare ?? USUAL_MIN_SHARE) * (cohort.memo(lineRateGbpsOf) ?? 0);
  if (count(0, discards)) return as('discards');
  if (lossy.length > 0) return as('loss', lossy);
  if (trouble || Gbps < floorGbps) return as('slow');
  if (nodes.some((_, index) => count(index, retransmits) === null)) return as('uncounted');
  return as(roceLimits.of(profile).ecn && total(notices) === 0 ? 'no-notices' : null);
}

/** Why a node's port takes no part, as its outcome; null if it does. */
export function incastObstacleOf(cohort: Cohort, node: string, network: Network): CheckOutcome | null {
  if (railsOn(cohort, node)[network.rail ?? 0]?.port?.linkLayer !== 'Ethernet')
    return skip('it is not Ethernet', network.part);
  const failed = ['roce', 'rdma.write', 'rail'].find((check) => hasFailed(cohort, node, check, network.part));
  const obstacle = network.obstacleOf(node) ?? (failed && { kind: 'failed-test' as const, test: failed });
  return obstacle ? unmeasured(obstacle, network.part) : null;
}

function groupsOf(nodes: string[]): string[][] {
  const count = nodes.length < MIN_GROUP_SIZE ? 0 : Math.max(1, Math.floor(nodes.length / GROUP_SIZE));
  return range(count).map((index) =>
    nodes.slice(index * GROUP_SIZE, index === count - 1 ? undefined : (index + 1) * GROUP_SIZE),
  );
}

/** Small groups within each leaf, in which each port takes its turn to receive from the others. */
export function incastAnalysisOf(cohort: Cohort): { groups: IncastTarget[][]; dropped: Map<string, Finding> } {
  const { usable, dropped } = historyOf(incastKind, attemptsAt(incastKind, cohort));
  const byTarget = groupBy(usable, ({ nodes, attempt }) => `${nodes[0]} ${attempt.task.rail}`);
  const eligible = eligibleIn(cohort, 'roce.incast', dropped).filter((node) => hasPerftest(cohort, node));

  const groups = railNetworks(cohort).flatMap((network, rail) => {
    const own = eligible.filter((node) => !incastObstacleOf(cohort, node, network));
    const leaves = [...groupBy(own, (node) => leafOf(cohort, node, rail)).values()];
    const strays = leaves.filter(({ length }) => length < MIN_GROUP_SIZE).flat();
    return [...leaves, strays].flatMap(groupsOf).map((group) => {
      return group.map((node): IncastTarget => {
        const readings = (byTarget.get(`${node} ${rail}`) ?? []).map((each) => readingOfIncast(cohort, each));
        const state = readings.some(({ fault }) => !fault) ? 'good' : readings.length < TRIES ? 'open' : 'bad';
        return { rail, node, senders: group.filter((other) => other !== node), readings, state };
      });
    });
  });
  return { groups, dropped };
}

export const planIncast = (cohort: Cohort): IncastTask[] =>
  cohort.memo(incastAnalysisOf).groups.flatMap((group): IncastTask[] => {
    const target = group.find(({ state }) => state === 'open');
    if (!target) return [];
    const members = [target.node, ...target.senders].map((node) => rdmaMemberOf(cohort, node, target.rail));
    return [
      {
        kind: 'incast',
        rail: target.rail,
        members: withQueuePairs(cohort, target.rail, members),
        deadlineMs: LINK_DEADLINE_MS,
      },
    ];
  });
