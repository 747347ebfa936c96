import { asProfile, unjudged } from '../kit/codes.ts';
import { boardSizeOf, gpuAddressesOf, gpuDeviceIdsOf } from '../kit/gpu-board.ts';
import { defineCheck } from '../model/check.ts';
import { isRack } from '../model/hardware.ts';
import { defineCodes, outcome } from '../model/outcome.ts';
import { limitAt, UNKNOWN_BOARD_PROFILE } from '../model/profile.ts';

const codes = defineCodes({
  'profile.none': {
    meaning: 'No profile was named, and the node has no NVIDIA GPU to choose one by',
    remedy:
      'Name a profile with --profile. To see gpugate work without GPUs, run `gpugate demo` (in a checkout, `npm run demo`).',
  },
  'profile.unknown-board': {
    meaning: 'The node has NVSwitches, and no built-in profile says what its board must be',
    remedy: 'Name a profile that extends nvswitch-gpu, and states the number of GPUs and their NVLinks.',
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
    if (profile.chosen && profile.name === UNKNOWN_BOARD_PROFILE) {
      const facts = cohort.factsOf(node);
      const model = facts.gpus?.value?.gpus[0]?.model ?? `the device ${gpuDeviceIdsOf(facts)[0]}`;
      const remedy = asProfile(profile.name, `gpus: {count: ${boardSizeOf(gpuAddressesOf(facts).length)}}`);
      return [
        outcome([
          codes.error('profile.unknown-board', { message: `no built-in profile is for ${model} on NVSwitch`, remedy }),
        ]),
      ];
    }
    const cause = cohort.factsOf(node).gpus?.error?.message ?? 'nvidia-smi lists none';
    const hasRackFloor = Object.keys(limitAt(profile, 'nccl.rack.minBusbwGBps') ?? {}).length > 0;
    return [
      outcome([
        !profile.name && codes.error('profile.none', { message: `no NVIDIA GPU was found (${cause})` }),
        hasRackFloor &&
          !isRack(profile) &&
          unjudged(profile, 'nccl.rack.minBusbwGBps', 'nvlink.rack is not set', 'warn'),
      ]),
    ];
  },
});
