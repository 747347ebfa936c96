import { groupBy, range } from '../../../../shared/collections.ts';
import type { Finding } from '../../../../shared/finding.ts';
import {
  accountOf,
  attemptsAt,
  defineTaskKind,
  eligibleIn,
  historyOf,
  LINK_DEADLINE_MS,
  lacking,
} from '../../kit/attempts.ts';
import {
  foundByPerftest,
  perftestKind,
  type RdmaMember,
  rdmaMemberOf,
  rdmaSpec,
  rdmaTestsIn,
} from '../../kit/perftest.ts';
import { type Pair, pairsInsideLeaves } from '../../locate/pairing.ts';
import { CONFIRMATIONS } from '../../locate/symptom.ts';
import type { Cohort } from '../../model/check.ts';
import { fabricPortCount } from '../../model/hardware.ts';
import type { Measured } from '../../model/reading.ts';
import type { BenchTask } from '../../model/run.ts';

/** ib_write_lat between ports on two rails. */
export interface CrossRailTask extends BenchTask {
  kind: 'cross-rail';
  members: RdmaMember[];
  rails: [number, number];
}

export const crossRailKind = defineTaskKind<CrossRailTask>({
  ...perftestKind,
  kind: 'cross-rail',
  listens: true,
  peersOf: ({ members }) =>
    members.map((end, index) => ({ $case: 'rdma', rdma: { ...rdmaSpec(end, index === 0, true), reachOnly: true } })),
  measure: (attempt) => [
    accountOf(attempt, lacking('rdmaLink'), () => foundByPerftest(['latency'], rdmaTestsIn(attempt.results[1]))),
  ],
});

/** One pair of ports on neighbouring rails, and its tries. */
export interface Crossing {
  pair: Pair;
  rails: [number, number];
  tries: Measured[];
  state: 'open' | 'reached' | 'unreachable';
}

/** Each node's port on every rail writes to a partner's port on the next, so that the rails form a ring. */
export function crossingsOf(cohort: Cohort): { crossings: Crossing[]; dropped: Map<string, Finding> } {
  const { usable, dropped } = historyOf(crossRailKind, attemptsAt(crossRailKind, cohort));
  const byPlace = groupBy(usable, ({ nodes, attempt: { task } }) => `${nodes} ${task.rails[0]}`);
  const nodes = eligibleIn(cohort, 'rdma.cross-rail', dropped);
  const pairs = pairsInsideLeaves(nodes, () => null);
  const [odd, before] = [nodes.at(-1), nodes.at(-2)];
  if (nodes.length % 2 === 1 && odd && before) pairs.push([before, odd]);

  const count = fabricPortCount(cohort.profile);
  const crossings = pairs.flatMap((pair) =>
    range(count).map((rail): Crossing => {
      const tries = byPlace.get(`${pair} ${rail}`) ?? [];
      const state = tries.some(({ trouble }) => !trouble)
        ? 'reached'
        : tries.length < CONFIRMATIONS.error
          ? 'open'
          : 'unreachable';
      return { pair, rails: [rail, (rail + 1) % count], tries, state };
    }),
  );
  return { crossings, dropped };
}

/** Only a few bytes cross, so a node may be in several at once. */
export const planCrossRail = (cohort: Cohort): CrossRailTask[] =>
  cohort
    .memo(crossingsOf)
    .crossings.filter(({ state }) => state === 'open')
    .map(({ pair, rails }) => ({
      kind: 'cross-rail',
      rails,
      members: pair.map((node, index) => rdmaMemberOf(cohort, node, rails[index] ?? 0)),
      deadlineMs: LINK_DEADLINE_MS,
    }));
