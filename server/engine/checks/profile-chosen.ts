import { defineCheck } from '../model/check.ts';
import { defineCodes, outcome } from '../model/outcome.ts';

const codes = defineCodes({
  'profile.none': {
    meaning: 'No profile was named, and the node has no NVIDIA GPU to choose one by',
    remedy:
      'Name a profile with --profile. To see gpugate work without GPUs, run `gpugate demo` (in a checkout, `npm run demo`).',
  },
});

export const profileChosen = defineCheck({
  id: 'profile',
  summary: 'There is a profile to judge the node by.',
  needs: [],
  dependsOn: ['gpu.driver'],
  limits: [],
  codes: [codes],
  judge({ node, profile, cohort }) {
    const cause = cohort.factsOf(node).gpus?.error?.message ?? 'nvidia-smi lists none';
    return [outcome([!profile.name && codes.error('profile.none', { message: `no NVIDIA GPU was found (${cause})` })])];
  },
});
