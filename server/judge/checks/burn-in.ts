import { needsGpus } from '../../profiles/hardware.ts';
import { benchCodes } from '../bench/codes.ts';
import { defineCheck, isClear, outcome, unmeasured } from '../check.ts';
import { gpuCodes } from '../gpu/measurement.ts';
import {
  burnInAnalysisOf,
  burnInCodes,
  burnInLimits,
  burnInShapeOf,
  leastBurnInSeconds,
} from '../nccl/burn-in-analysis.ts';
import { ncclCodes } from '../nccl/codes.ts';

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

  judge({ node, profile, cohort }) {
    const { state, findings = [], reason } = cohort.memo(burnInAnalysisOf).get(node) ?? {};
    const { seconds } = burnInShapeOf(cohort);
    if (state !== 'done' && findings.length === 0)
      return [unmeasured(reason ?? 'the run ended before the burn-in did')];
    const judged = outcome(findings);
    const leastSeconds = leastBurnInSeconds(profile);
    if (isClear(judged) && profile.plan === 'burn-in' && seconds < leastSeconds)
      return [unmeasured(`it lasted ${seconds} s, and the profile asks for ${leastSeconds} s`)];
    // Only a burn-in as long as this one clears its failure.
    return [
      {
        ...judged,
        bar: { figure: 'seconds', basis: 'profile', value: seconds },
        figures: { seconds: { value: seconds, heldTo: [] } },
      },
    ];
  },
});
