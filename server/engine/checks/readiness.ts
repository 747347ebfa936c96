import { z } from 'zod';
import { plural } from '../../../shared/text.ts';
import { defineCheck } from '../model/check.ts';
import { defineCodes, outcome } from '../model/outcome.ts';
import { defineGpuLimits, severityOf } from '../model/profile.ts';

const limits = defineGpuLimits('readiness', {
  container: z
    .boolean()
    .optional()
    .describe("Whether a container must see every GPU; the agent's config names the image"),
  slurm: z.boolean().optional().describe("Whether Slurm's GRES count must agree with the hardware"),
  kubernetes: z.boolean().optional().describe("Whether Kubernetes' nvidia.com/gpu must agree with the hardware"),
});

const codes = defineCodes({
  'ready.container': {
    meaning: 'A container does not see every GPU',
    remedy: 'Install the NVIDIA Container Toolkit, run `nvidia-ctk runtime configure`, and restart the runtime.',
  },
  'ready.slurm': {
    meaning: "Slurm's GPU count for the node is not the hardware's",
    remedy: 'Correct Gres in slurm.conf and gres.conf, and restart slurmd.',
  },
  'ready.kubernetes': {
    meaning: "Kubernetes' GPU count for the node is not the hardware's",
    remedy: "Read the log of NVIDIA's device plugin on this node, and restart its pod.",
  },
});

function offersEveryGpu<K extends 'container' | 'slurm' | 'kubernetes'>(kind: K, who: string) {
  return defineCheck<K | 'gpus'>({
    id: `ready.${kind}`,
    summary: `${who} sees every GPU, where the profile asks.`,
    needs: [kind, 'gpus'],
    dependsOn: ['gpu.count'],
    limits: [limits],
    codes: [codes],
    requiredBy: (profile) => limits.of(profile)[kind] === true,
    judge({ facts, profile }) {
      const { gpus: observed, detail } = facts[kind];
      const expected = facts.gpus.gpus.length;
      const details = {
        observed,
        expected,
        unit: 'GPUs',
        message: `${who} sees ${plural(observed, 'GPU')}, not ${expected} (${detail})`,
      };
      return [
        outcome([
          observed !== expected && codes.at(severityOf(profile, `readiness.${kind}`), `ready.${kind}`, details),
        ]),
      ];
    },
  });
}

export const containerReady = offersEveryGpu('container', 'A container');
export const slurmReady = offersEveryGpu('slurm', 'Slurm');
export const kubernetesReady = offersEveryGpu('kubernetes', 'Kubernetes');
