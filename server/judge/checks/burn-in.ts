import type { Finding } from '../../../shared/finding.ts';
import { because } from '../../engine/model/cause.ts';
import { namedPart, type Part } from '../../engine/model/part.ts';
import { needsGpus } from '../../profiles/hardware.ts';
import { benchCodes } from '../bench/codes.ts';
import { type CheckOutcome, defineCheck, isClear, outcome, skip, unmeasured } from '../check.ts';
import { gpuCodes } from '../gpu/measurement.ts';
import { burnInAnalysisOf, burnInLimits, burnInShapeOf, leastBurnInSeconds } from '../nccl/burn-in-analysis.ts';
import { burnInCodes } from '../nccl/burn-in-series.ts';
import { ncclCodes } from '../nccl/codes.ts';
import { RAIL_KEYS } from '../rails.ts';

export const burnIn = defineCheck({
  id: 'burn-in',
  summary: 'Matrix products and collectives together, for the whole duration, give no wrong data, throttling or decay.',
  scope: 'node',
  plan: 'burn-in',
  needs: [],
  dependsOn: ['nccl.node'],
  spoiltBy: ['gpu.copies', 'gpu.matrix', 'rdma.port', 'rdma.loopback', 'rail', 'nccl.all-nodes'],
  limits: [burnInLimits],
  codes: [burnInCodes, gpuCodes, ncclCodes, benchCodes],
  requiredBy: needsGpus,
  setUpBy: () => ['nccl.env', 'burnIn.size', ...RAIL_KEYS],

  toClear: ({ value }) => ({ burnInSeconds: value }),
  judge({ node, profile, cohort }) {
    const {
      state,
      findings = [],
      groupFindings = [],
      hadPartners,
      reason,
    } = cohort.memo(burnInAnalysisOf).get(node) ?? {};
    const { seconds } = burnInShapeOf(cohort);
    const leastSeconds = profile.plan === 'burn-in' ? leastBurnInSeconds(profile) : 0;

    function judged(own: Finding[], part: Part): CheckOutcome {
      const result = outcome(own, part);
      if (isClear(result) && state !== 'done')
        return unmeasured(because(reason ?? 'the burn-in did not reach its end'), part);
      if (isClear(result) && seconds < leastSeconds)
        return unmeasured(because(`it lasted ${seconds} s, and the profile asks for ${leastSeconds} s`), part);
      // Only a burn-in as long as this one clears its failure, or its doubt.
      const stands = own.some(({ severity, code }) => severity === 'fail' || code === 'test.unsettled');
      const bar = { figure: 'seconds', basis: 'profile' as const, value: seconds };
      return { ...result, ...(stands && { bar }), figures: { seconds: { value: seconds, heldTo: [] } } };
    }
    const wasAlone = !hadPartners && groupFindings.length === 0;
    // Where the burn-in is what earns the pass, the fabric must have had its share of the load.
    const needsPartners = profile.plan === 'burn-in' && cohort.spec.scope === 'fleet';
    const [withOthers, alone] = [namedPart('with others'), 'it ran alone for half of its rounds or more'];
    return [
      judged(findings, namedPart('by itself')),
      !wasAlone
        ? judged(groupFindings, withOthers)
        : needsPartners
          ? unmeasured(because(alone), withOthers)
          : skip(alone, withOthers),
    ];
  },
});
