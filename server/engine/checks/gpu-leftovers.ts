import { z } from 'zod';
import { eachGpu } from '../kit/parts.ts';
import { defineCheck } from '../model/check.ts';
import { needsGpus } from '../model/hardware.ts';
import { defineCodes } from '../model/outcome.ts';
import { defineLimits } from '../model/profile.ts';

const limits = defineLimits('gpus', {
  leftovers: z
    .enum(['warn', 'fail'])
    .optional()
    .describe('How a GPU process that belongs to no job counts; by default it warns'),
});

const codes = defineCodes({
  'gpu.leftover': {
    meaning: 'A process that belongs to no Slurm job, container or service is holding a GPU',
    remedy: 'End the process, or have the epilog do so.',
  },
});

export const gpuLeftovers = defineCheck({
  id: 'gpu.leftovers',
  summary: "No process has been left on a GPU. A job's own are not leftovers.",
  needs: ['gpus', 'processes'],
  dependsOn: ['gpu.count'],
  limits: [limits],
  codes: [codes],
  requiredBy: needsGpus,
  judge({ facts, profile }) {
    const strays = new Set<number | null>(
      facts.processes.gpuUsers.filter(({ owner }) => owner === null).map(({ pid }) => pid),
    );
    return eachGpu(facts.gpus.gpus, ({ processes }, part) =>
      (processes ?? []).map(({ pid, name, compute }) => {
        const message = `${name} (pid ${pid}) is on ${part}, and belongs to no job`;
        return (
          compute &&
          strays.has(pid) &&
          codes.at(limits.of(profile).leftovers ?? 'warn', 'gpu.leftover', { part, message })
        );
      }),
    );
  },
});
