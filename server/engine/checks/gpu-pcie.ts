import { z } from 'zod';
import { unreadable } from '../kit/codes.ts';
import { eachGpu } from '../kit/parts.ts';
import { defineCheck } from '../model/check.ts';
import { needsGpus } from '../model/hardware.ts';
import { defineCodes } from '../model/outcome.ts';
import { defineLimits, severityOf } from '../model/profile.ts';

export const pcieLimits = defineLimits('gpus', {
  pcieWidth: z
    .int()
    .min(1)
    .max(32)
    .optional()
    .describe('PCIe lanes. Some links are narrow by design, so only this says what is expected'),
});

export const pcieCodes = defineCodes({
  'gpu.pcie-width': {
    meaning:
      "A GPU's PCIe link has fewer lanes than the profile states, or in a saved `lspci` than both of its ends have",
    remedy: 'Power-cycle the node. If the link stays narrow, have the GPU and its riser reseated.',
  },
});

export const gpuPcie = defineCheck({
  id: 'gpu.pcie',
  summary: "Each GPU's PCIe link has its full width. Its speed is not judged here, since an idle GPU lowers it.",
  needs: ['gpus'],
  dependsOn: ['gpu.count'],
  limits: [pcieLimits],
  codes: [pcieCodes],
  requiredBy: (profile) => needsGpus(profile) && pcieLimits.of(profile).pcieWidth !== undefined,
  judge: ({ facts, profile }) =>
    eachGpu(facts.gpus.gpus, ({ pcie: { width } }, part) => {
      const { pcieWidth: expected } = pcieLimits.of(profile);
      if (expected === undefined) return [];
      if (width === null) return [unreadable(`the PCIe width of ${part}`)];
      const details = {
        part,
        observed: width,
        expected,
        unit: 'lanes',
        message: `${part} is on x${width}, not x${expected}`,
      };
      return [width < expected && pcieCodes.at(severityOf(profile, 'gpus.pcieWidth'), 'gpu.pcie-width', details)];
    }),
});
