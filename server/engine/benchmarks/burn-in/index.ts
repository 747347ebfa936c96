import { BURN_IN_LOADS } from '../../../../shared/facts/gpu-tests.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { benchCodes } from '../../kit/codes.ts';
import { gpuCodes } from '../../kit/gpu-tests.ts';
import { RAIL_KEYS } from '../../kit/layout.ts';
import { ncclCodes } from '../../kit/nccl/findings.ts';
import { ncclKind } from '../../kit/nccl/kind.ts';
import { type NcclTask, ncclTaskOf, networkSettingsOf, wholeNode } from '../../kit/nccl/task.ts';
import { circlePairs } from '../../locate/pairing.ts';
import { burnInLimits, leastBurnInSeconds } from '../../model/burn-in.ts';
import { because } from '../../model/cause.ts';
import { type Cohort, defineBenchmark } from '../../model/check.ts';
import { needsGpus } from '../../model/hardware.ts';
import { type CheckOutcome, isClear, outcome, skip, unmeasured } from '../../model/outcome.ts';
import { isSamePart, namedPart, type Part } from '../../model/part.ts';
import { bytesOf } from '../../model/profile.ts';
import { roundsIn } from '../../model/run.ts';
import { burnInAnalysisOf, burnInShapeOf } from './rounds.ts';
import { burnInCodes } from './series.ts';

const WITH_OTHERS = namedPart('with others');

/** Whole nodes in pairs that change every round, so that the fabric is loaded and a bad collective can be put down to one node. */
function planBurnIn(cohort: Cohort): NcclTask[] {
  const nodes = [...cohort.memo(burnInAnalysisOf).nodes];
  const running = nodes.flatMap(([node, { state }]) => (state === 'running' ? node : []));
  const round = roundsIn(cohort.attempts, 'burn-in');
  const groups: string[][] = circlePairs(running, round).map((pair) => [...pair]);
  const paired = new Set(groups.flat());
  const odd = running.find((node) => !paired.has(node));
  // A third member would slow its group, so the odd one out takes a spare partner, or has this round alone.
  if (odd) {
    const done = nodes.flatMap(([node, { state }]) => (state === 'done' ? node : []));
    const borrowed = cohort.nodes.filter(
      (node) => cohort.spec.borrowed?.includes(node) && !cohort.obstacleTo(node, 'burn-in'),
    );
    const spare = [...done, ...borrowed];
    groups.push([odd, ...spare.slice(round % Math.max(1, spare.length)).slice(0, 1)]);
  }

  const load = BURN_IN_LOADS[round % BURN_IN_LOADS.length];
  // The all-reduce beside bf16 is the series that shows a decay. Under the other loads it takes turns with all-to-all.
  const collective = load === 'bf16' || round % 2 === 0 ? ('all_reduce' as const) : ('alltoall' as const);
  const steps = [{ collective, sizeBytes: bytesOf(burnInLimits.of(cohort.profile).size) }];
  return groups.map((group) => ({
    ...ncclTaskOf(
      cohort,
      group.map((node) => wholeNode(cohort, node)),
      steps,
      networkSettingsOf(cohort.profile),
    ),
    engine: undefined,
    warmupIterations: 0,
    iterations: 5,
    load,
    loadSeconds: burnInShapeOf(cohort).roundSeconds,
  }));
}

export const burnIn = defineBenchmark({
  id: 'burn-in',
  summary:
    'Changing loads and collectives together, for the whole duration, give no errors, wrong data, throttling or decay.',
  scope: 'node',
  plan: 'burn-in',
  needs: [],
  dependsOn: ['nccl.node'],
  spoiltBy: ['gpu.copies', 'gpu.matrix', 'rdma.port', 'rdma.loopback', 'rail', 'nccl.all-nodes'],
  limits: [burnInLimits],
  codes: [burnInCodes, gpuCodes, ncclCodes, benchCodes],
  requiredBy: needsGpus,
  setUpBy: () => ['nccl.env', 'burnIn.size', ...RAIL_KEYS],
  task: ncclKind,
  stages: [{ stage: 'burn-in', plan: planBurnIn }],
  tools: () => ['libnccl', 'libcublas'],
  seconds: (cohort) => burnInShapeOf(cohort).seconds,
  chart: { title: 'Each GPU in the burn-in', readings: (cohort) => cohort.memo(burnInAnalysisOf).rates },
  accruesBy: 'seconds',
  usesEveryPort: (part) => isSamePart(part, WITH_OTHERS),
  roundsBetweenCounters: 4,
  toClear: ({ value }) => ({ burnInSeconds: value }),

  judge({ node, profile, cohort }) {
    const {
      state,
      findings = [],
      groupFindings = [],
      hadPartners,
      reason,
      errors = 0,
    } = cohort.memo(burnInAnalysisOf).nodes.get(node) ?? {};
    const { seconds } = burnInShapeOf(cohort);
    const leastSeconds = profile.plan === 'burn-in' ? leastBurnInSeconds(profile) : 0;

    function judged(own: Finding[], part: Part): CheckOutcome {
      const result = outcome(own, part);
      const counted = { errors: { value: errors, heldTo: [] } };
      const gap = (why: string) => ({ ...unmeasured(because(why), part), figures: counted });
      if (isClear(result) && state !== 'done') return gap(reason ?? 'the burn-in did not reach its end');
      if (isClear(result) && seconds < leastSeconds)
        return gap(`it lasted ${seconds} s, and the profile asks for ${leastSeconds} s`);
      // Only a burn-in as long as this one clears its failure, or its doubt.
      const stands = own.some(({ severity, code }) => severity === 'fail' || code === 'test.unsettled');
      const floor = { figure: 'seconds', basis: 'profile' as const, value: seconds };
      return {
        ...result,
        ...(stands && { bar: floor }),
        figures: { ...counted, seconds: { value: seconds, heldTo: [] } },
      };
    }
    const wasAlone = !hadPartners && groupFindings.length === 0;
    // Where the burn-in is what earns the pass, the fabric must have had its share of the load.
    const needsPartners = profile.plan === 'burn-in' && cohort.spec.scope === 'fleet';
    const alone = 'it ran alone for half of its rounds or more';
    return [
      judged(findings, namedPart('by itself')),
      !wasAlone
        ? judged(groupFindings, WITH_OTHERS)
        : needsPartners
          ? unmeasured(because(alone), WITH_OTHERS)
          : skip(alone, WITH_OTHERS),
    ];
  },
});
