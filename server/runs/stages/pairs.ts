import type { Cohort } from '../../judge/check.ts';
import { type NcclMember, roundsIn, type Task } from '../../judge/evidence.ts';
import { railAnalysisOf, railCountOf, railLimits } from '../../judge/nccl/rail-analysis.ts';
import { railsOf } from '../../judge/rails.ts';
import { pairsAcrossLeaves, pairsInsideLeaves } from '../../locate/pairing.ts';
import { type PairTest, planRetests } from '../../locate/retests.ts';
import { bytesOf } from '../../profiles/profile.ts';
import { ncclTask, wholeNode } from './nccl-tasks.ts';

/** Far above what any mix of faults needs; it only guarantees an end. */
const MAX_RETEST_ROUNDS = 64;

/** Ring puts every byte on the wire; fewer channels cannot fill a port; and NVLink between nodes would bypass it. */
const RAIL_SETTINGS = { NCCL_ALGO: 'Ring', NCCL_MIN_NCHANNELS: '8', NCCL_MNNVL_ENABLE: '0' };

/** Disjoint pairs on every rail at once: a round inside the leaves, then, unless the plan is quick, one across them. */
export function planPairs(cohort: Cohort): Task[] {
  const pairings = cohort.spec.plan === 'quick' ? [pairsInsideLeaves] : [pairsInsideLeaves, pairsAcrossLeaves];
  const alone = railCountOf(cohort) === 1;
  for (const pairing of pairings.slice(roundsIn(cohort.attempts, 'pairs'))) {
    const tests = cohort
      .memo(railAnalysisOf)
      .flatMap(({ rail, evidence }) =>
        pairing(evidence.nodes, evidence.leafOf).map((pair) => ({ rail, pair, alone, soloOnUplink: false })),
      );
    if (tests.length > 0) return tests.map((test) => pairTask(cohort, test));
  }
  return [];
}

export function planRetest(cohort: Cohort): Task[] {
  if (roundsIn(cohort.attempts, 'retest') >= MAX_RETEST_ROUNDS) return [];
  return planRetests(cohort.memo(railAnalysisOf)).map((test) => pairTask(cohort, test));
}

export function pairTask(cohort: Cohort, { pair, ...placement }: PairTest): Task {
  const steps = [{ collective: 'all_reduce' as const, sizeBytes: bytesOf(railLimits.of(cohort.profile).rails.size) }];
  const members = pair.map((node) => railMember(cohort, node, placement.rail));
  return { ...ncclTask(cohort, members, steps, RAIL_SETTINGS), ...placement };
}

function railMember(cohort: Cohort, node: string, rail: number): NcclMember {
  const { gpus } = wholeNode(cohort, node);
  const own = cohort.memo(railsOf).get(node)?.[rail];
  if (!own?.port) return { node, gpus: gpus.slice(0, 1), ports: [] };
  return { node, gpus: gpus.filter(({ pciAddress }) => pciAddress === own.gpuAddress), ports: [own.port.name] };
}
