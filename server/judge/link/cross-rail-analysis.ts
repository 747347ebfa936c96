import { groupBy, range } from '../../../shared/collections.ts';
import type { Finding } from '../../../shared/finding.ts';
import { type Pair, pairsInsideLeaves } from '../../locate/pairing.ts';
import { CONFIRMATIONS } from '../../locate/symptom.ts';
import { fabricPortCount } from '../../profiles/hardware.ts';
import type { Measured } from '../bench/history.ts';
import type { Cohort } from '../check.ts';
import { linkHistoryOf } from './measurement.ts';

/** One pair of ports on neighbouring rails, and its tries. */
export interface Crossing {
  pair: Pair;
  rails: [number, number];
  tries: Measured[];
  state: 'open' | 'reached' | 'unreachable';
}

/** Each node's port on every rail writes to a partner's port on the next, so that the rails form a ring. */
export function crossingsOf(cohort: Cohort): { crossings: Crossing[]; dropped: Map<string, Finding> } {
  const { usable, dropped } = linkHistoryOf(cohort.attempts.filter(({ task }) => task.kind === 'cross-rail'));
  const byPlace = groupBy(
    usable,
    ({ nodes, attempt: { task } }) => `${nodes} ${task.kind === 'cross-rail' && task.rails[0]}`,
  );
  const nodes = cohort.nodes.filter((node) => !dropped.has(node) && !cohort.obstacleTo(node, 'rdma.cross-rail'));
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
