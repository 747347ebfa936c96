import { z } from 'zod';
import type { Gpu } from '../../../shared/facts/gpus.ts';
import { unreadable } from '../kit/codes.ts';
import { defineCheck } from '../model/check.ts';
import { needsGpus } from '../model/hardware.ts';
import { defineCodes, outcome } from '../model/outcome.ts';
import { defineLimits, severityOf } from '../model/profile.ts';

const limits = defineLimits('gpus', {
  persistence: z.boolean().optional().describe('Whether persistence mode is on'),
  mig: z.boolean().optional().describe('Whether MIG is on. NCCL cannot be tested with it'),
  ecc: z.boolean().optional().describe('Whether ECC is on'),
});

const codes = defineCodes({
  'gpu.persistence': {
    meaning: 'Persistence mode is not as the profile states. Without it, every job and every nvidia-smi starts slowly',
    remedy: 'Enable the nvidia-persistenced service.',
  },
  'gpu.mig': { meaning: 'MIG is not as the profile states', remedy: 'Set it with `nvidia-smi -mig`.' },
  'gpu.ecc-mode': { meaning: 'ECC is not as the profile states', remedy: 'Set it with `nvidia-smi -e`, and reboot.' },
});

const MODES = [
  { key: 'persistence', name: 'persistence mode', code: 'gpu.persistence', of: (gpu: Gpu) => gpu.persistence },
  // A GPU without MIG says N/A.
  { key: 'mig', name: 'MIG', code: 'gpu.mig', of: (gpu: Gpu) => gpu.mig ?? false },
  { key: 'ecc', name: 'ECC', code: 'gpu.ecc-mode', of: (gpu: Gpu) => gpu.ecc.enabled },
] as const;

export const gpuMode = defineCheck({
  id: 'gpu.mode',
  summary: 'Persistence, MIG and ECC are set as the profile states.',
  needs: ['gpus'],
  dependsOn: ['gpu.count'],
  limits: [limits],
  codes: [codes],
  requiredBy: needsGpus,
  judge({ facts, profile }) {
    const gpus = facts.gpus.gpus.filter(({ lost }) => !lost);
    const findings = MODES.map(({ key, name, code, of }) => {
      const wanted = limits.of(profile)[key];
      if (wanted === undefined) return null;
      const odd = gpus.filter((gpu) => of(gpu) === !wanted).map(({ index }) => index);
      const message = `${name} is ${wanted ? 'off' : 'on'} for GPU ${odd.join(', ')}`;
      if (odd.length > 0) return codes.at(severityOf(profile, `gpus.${key}`), code, { message });
      return gpus.some((gpu) => of(gpu) === null) && unreadable(name);
    });
    return [outcome(findings)];
  },
});
