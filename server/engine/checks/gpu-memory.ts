import { z } from 'zod';
import { plural } from '../../../shared/text.ts';
import { unjudged, unreadable } from '../kit/codes.ts';
import { eachGpu } from '../kit/parts.ts';
import { defineCheck } from '../model/check.ts';
import { gpuHardware, needsGpus } from '../model/hardware.ts';
import { defineCodes } from '../model/outcome.ts';
import { defineLimits, severityOf } from '../model/profile.ts';

const limits = defineLimits('gpus', {
  maxRepairs: z
    .int()
    .min(0)
    .optional()
    .describe("Retired pages, and rows remapped for uncorrectable errors, over a GPU's life"),
});

const codes = defineCodes({
  'gpu.memory-worn': {
    meaning: "A GPU's memory cannot be repaired, or has been repaired more often than the profile allows",
    remedy: 'Have the GPU replaced.',
  },
  'gpu.repair-pending': {
    meaning: 'A row remap or page retirement waits for a reset',
    remedy: 'Drain the node, and reset the GPU or reboot.',
  },
  'gpu.ecc': {
    meaning: 'A GPU has had uncorrectable memory errors since the driver loaded. Lifetime counts alone are normal',
    remedy: 'Drain the node, and reset the GPU or reboot. If errors return, have the GPU replaced.',
  },
  'gpu.recovery': {
    meaning: 'The driver asks for a recovery action',
    remedy: 'Drain the node, and reboot it.',
  },
});

export const gpuMemory = defineCheck({
  id: 'gpu.memory',
  summary: 'No GPU has memory errors, or waits for a repair or a reset.',
  needs: ['gpus'],
  liveFacts: ['gpus'],
  dependsOn: ['gpu.count'],
  limits: [limits],
  codes: [codes],
  requiredBy: needsGpus,
  judge: ({ facts, profile }) =>
    eachGpu(facts.gpus.gpus, ({ ecc, repairs, recoveryAction, mig, passedThrough }, part) => {
      const { maxRepairs } = limits.of(profile);
      const repaired = (repairs.uncorrectableRows ?? 0) + (repairs.retiredPages ?? 0);
      const errors = ecc.sinceBoot.uncorrectable;
      const action = recoveryAction !== 'None' && recoveryAction;
      // One bad cell shows as all of these, so only the gravest is said.
      const fault =
        (repairs.failed && codes.fail('gpu.memory-worn', { part, message: `${part} could not repair its memory` })) ||
        (ecc.sramThresholdExceeded &&
          codes.fail('gpu.memory-worn', { part, message: `${part} is past NVIDIA's limit for SRAM errors` })) ||
        (repairs.pending &&
          codes.fail('gpu.repair-pending', {
            part,
            message: `${part} has a memory repair pending${ecc.sinceBoot.uncorrectable ? ', after uncorrectable ECC errors' : ''}`,
          })) ||
        (errors &&
          codes.fail('gpu.ecc', {
            part,
            observed: errors,
            expected: 0,
            message: `${part} has had ${plural(errors, 'uncorrectable error')}`,
          })) ||
        (action &&
          codes.fail('gpu.recovery', { part, observed: action, message: `${part} needs the action "${action}"` }));
      return [
        // MIG, and some virtual GPUs, hide the counts.
        fault ||
          (errors === null &&
            ecc.enabled &&
            !mig &&
            (!passedThrough || gpuHardware.of(profile).count) &&
            unreadable(`the ECC counts of ${part}`)),
        // Only a warning: the built-in profiles state it, and many virtual GPUs hide the counts.
        (repairs.uncorrectableRows ?? repairs.retiredPages) === null &&
          unjudged(profile, 'gpus.maxRepairs', `${part} shows no count of repairs`, 'warn'),
        maxRepairs !== undefined &&
          repaired > maxRepairs &&
          codes.at(severityOf(profile, 'gpus.maxRepairs'), 'gpu.memory-worn', {
            part,
            observed: repaired,
            expected: maxRepairs,
            message: `${part} has had ${plural(repaired, 'memory repair')}`,
          }),
      ];
    }),
});
