import { savedCodes } from '../kit/codes.ts';
import { defineCheck } from '../model/check.ts';
import { outcome } from '../model/outcome.ts';

const REMEDY = 'Keep jobs off the node, and run `gpugate check --plan burn-in` there to confirm it.';

export const savedGpuBurn = defineCheck({
  id: 'saved.gpu-burn',
  summary: 'gpu-burn ran to its end, with no wrong result.',
  savedOnly: true,
  needs: ['gpuBurn'],
  dependsOn: [],
  limits: [],
  codes: [savedCodes],
  judge: ({ facts: { gpuBurn } }) => [
    outcome([
      ...gpuBurn.faulty.map((gpu) =>
        savedCodes.fail('saved.failed', {
          part: `GPU ${gpu}`,
          message: `GPU ${gpu} computed wrong results in gpu-burn`,
          remedy: REMEDY,
        }),
      ),
      gpuBurn.died && savedCodes.fail('saved.failed', { message: "a GPU's process died in gpu-burn", remedy: REMEDY }),
      gpuBurn.truncated && savedCodes.error('saved.cut-off', { message: 'gpu-burn stops before its verdicts' }),
    ]),
  ],
});
