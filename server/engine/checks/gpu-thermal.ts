import { z } from 'zod';
import { unreadable } from '../kit/codes.ts';
import { eachGpu } from '../kit/parts.ts';
import { defineCheck } from '../model/check.ts';
import { needsGpus } from '../model/hardware.ts';
import { defineCodes } from '../model/outcome.ts';
import { defineLimits, severityOf } from '../model/profile.ts';

const HARDWARE_SLOWDOWNS = ['hw_thermal_slowdown', 'hw_power_brake_slowdown'];
/** hw_slowdown alone also shows while clocks change. Idleness and the power cap are normal. */
const PASSING_SLOWDOWNS = ['hw_slowdown', 'sw_thermal_slowdown'];

const limits = defineLimits('gpus', {
  maxTemperatureC: z.number().min(20).max(120).optional().describe("Of a GPU's core, when probed"),
  minPowerLimitW: z
    .number()
    .min(10)
    .max(5000)
    .optional()
    .describe("The least power limit. Without it, one below the GPU's default warns"),
});

const codes = defineCodes({
  'gpu.throttled': {
    meaning:
      "Heat or the power supply is holding a GPU's clocks down. A slowdown with no cause in the hardware only warns",
    remedy: "Check the fans, the airflow, the heat sink and the node's power supplies.",
  },
  'gpu.temperature': {
    meaning: 'A GPU is hotter than the profile allows',
    remedy: 'Check the fans, the airflow and the heat sink.',
  },
  'gpu.power-limit': {
    meaning: "A GPU's power limit is set low",
    remedy: 'Raise it with `nvidia-smi -pl`, and find what lowered it.',
  },
});

export const gpuThermal = defineCheck({
  id: 'gpu.thermal',
  summary: 'No GPU is too hot, throttled, or held to a low power limit.',
  needs: ['gpus'],
  dependsOn: ['gpu.count'],
  limits: [limits],
  codes: [codes],
  requiredBy: needsGpus,
  judge: ({ facts, profile }) =>
    eachGpu(facts.gpus.gpus, ({ throttling, temperature: { gpuC }, power }, part) => {
      const { maxTemperatureC, minPowerLimitW } = limits.of(profile);
      const reasons =
        throttling?.filter((reason) => HARDWARE_SLOWDOWNS.includes(reason) || PASSING_SLOWDOWNS.includes(reason)) ?? [];
      const leastW = minPowerLimitW ?? power.defaultLimitW;
      return [
        reasons.length > 0 &&
          codes.at(reasons.some((reason) => HARDWARE_SLOWDOWNS.includes(reason)) ? 'fail' : 'warn', 'gpu.throttled', {
            part,
            message: `${part} is throttled by ${reasons.join(', ')}${gpuC === null ? '' : `, at ${gpuC} C`}`,
          }),
        maxTemperatureC &&
          (gpuC === null
            ? unreadable(`the temperature of ${part}`)
            : gpuC > maxTemperatureC &&
              codes.at(severityOf(profile, 'gpus.maxTemperatureC'), 'gpu.temperature', {
                part,
                observed: gpuC,
                expected: maxTemperatureC,
                unit: 'C',
                message: `${part} is at ${gpuC} C`,
              })),
        power.limitW === null
          ? minPowerLimitW && unreadable(`the power limit of ${part}`)
          : leastW &&
            power.limitW < leastW &&
            codes.at(minPowerLimitW ? severityOf(profile, 'gpus.minPowerLimitW') : 'warn', 'gpu.power-limit', {
              part,
              observed: power.limitW,
              expected: leastW,
              unit: 'W',
              message: `${part} is limited to ${power.limitW} W, not ${leastW}`,
            }),
      ];
    }),
});
