import { gpuName } from '../kit/parts.ts';
import { defineCheck } from '../model/check.ts';
import { needsGpus } from '../model/hardware.ts';
import { defineCodes, outcome } from '../model/outcome.ts';

const codes = defineCodes({
  'gpu.busy': {
    meaning: 'Something is using the GPUs, so the node was left alone',
    remedy: 'Run again when the work has ended, or drain the node first.',
  },
});

export const gpuIdle = defineCheck({
  id: 'gpu.idle',
  summary: 'Nothing else is using the GPUs: a benchmark would disturb it, and be slowed by it.',
  scope: 'node',
  needs: ['gpus'],
  dependsOn: ['gpu.count'],
  limits: [],
  codes: [codes],
  requiredBy: needsGpus,
  judge({ facts }) {
    const users = facts.gpus.gpus.flatMap((gpu) =>
      (gpu.processes ?? [])
        .filter(({ compute }) => compute)
        .map(({ name, pid }) => `${name} (pid ${pid}) on ${gpuName(gpu)}`),
    );
    const others = users.length > 1 ? ` and ${users.length - 1} more` : '';
    return [
      outcome([users.length > 0 && codes.error('gpu.busy', { message: `the node is busy: ${users[0]}${others}` })]),
    ];
  },
});
