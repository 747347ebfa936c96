import { groupBy, range } from '../../../shared/collections.ts';
import type { Finding } from '../../../shared/finding.ts';
import { roundTo, sum } from '../../../shared/stats.ts';
import { isSamePart } from '../../engine/model/part.ts';
import { defineLimits, shareSchema } from '../../profiles/profile.ts';
import type { Measured } from '../bench/history.ts';
import { type LaneSite, railSites } from '../bench/lane.ts';
import { type CheckOutcome, type Cohort, skip, unmeasured } from '../check.ts';
import { roceLimits } from '../checks/roce.ts';
import { leafOf, lineRateGbpsOf, railsOf } from '../rails.ts';
import { hasPerftest } from './loopback-analysis.ts';
import { linkHistoryOf } from './measurement.ts';
import { isLossy, ROCE_COUNTERS } from './roce-counters.ts';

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
export function incastObstacleOf(cohort: Cohort, node: string, site: LaneSite): CheckOutcome | null {
  if (cohort.memo(railsOf).get(node)?.[site.rail ?? 0]?.port?.linkLayer !== 'Ethernet')
    return skip('it is not Ethernet', site.part);
  const failed = ['roce', 'rdma.write', 'rail'].find((check) =>
    cohort.outcomesOf(node, check).some(({ part, result }) => isSamePart(part, site.part) && result === 'fail'),
  );
  const obstacle = site.obstacleOf(node) ?? (failed && { kind: 'failed-test' as const, test: failed });
  return obstacle ? unmeasured(obstacle, site.part) : null;
}

function groupsOf(nodes: string[]): string[][] {
  const count = nodes.length < MIN_GROUP_SIZE ? 0 : Math.max(1, Math.floor(nodes.length / GROUP_SIZE));
  return range(count).map((index) =>
    nodes.slice(index * GROUP_SIZE, index === count - 1 ? undefined : (index + 1) * GROUP_SIZE),
  );
}

/** Small groups within each leaf, in which each port takes its turn to receive from the others. */
export function incastAnalysisOf(cohort: Cohort): { groups: IncastTarget[][]; dropped: Map<string, Finding> } {
  const { usable, dropped } = linkHistoryOf(cohort.attempts.filter(({ task }) => task.kind === 'incast'));
  const byTarget = groupBy(usable, ({ nodes, attempt }) => `${nodes[0]} ${attempt.task.rail}`);
  const eligible = cohort.nodes.filter(
    (node) => hasPerftest(cohort, node) && !dropped.has(node) && !cohort.obstacleTo(node, 'roce.incast'),
  );

  const groups = railSites(cohort).flatMap((site, rail) => {
    const own = eligible.filter((node) => !incastObstacleOf(cohort, node, site));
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
