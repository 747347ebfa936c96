import { z } from 'zod';
import { defineLimits, severityOf } from '../../profiles/profile.ts';
import { defineCheck, defineCodes } from '../check.ts';
import { eachActivePort } from '../parts.ts';

const limits = defineLimits('rdma', {
  maxBitErrorRate: z
    .number()
    .positive()
    .max(1e-3)
    .optional()
    .describe('After error correction; judged where mlxlink is installed'),
});

const codes = defineCodes({
  'rdma.cable': {
    meaning: "A cable's bit error rate, after correction, is too high",
    remedy: 'Clean the connectors, then replace the cable and its transceivers. Clear the rate with `mlxlink --pc`.',
  },
});

export const rdmaCable = defineCheck({
  id: 'rdma.cable',
  summary: "Each cable's bit error rate is low, where mlxlink is there to ask.",
  needs: ['cables'],
  dependsOn: [],
  limits: [limits],
  codes: [codes],
  judge: ({ node, facts, profile, cohort }) =>
    eachActivePort(cohort, node, ({ port, place }) => {
      const { maxBitErrorRate: expected } = limits.of(profile);
      const link = facts.cables.ports.find((each) => each.port === port.name)?.link;
      const observed = link?.effectiveBer ?? null;
      if (expected === undefined) return 'the profile has no limit';
      if (observed === null) return link?.error ?? 'mlxlink gave no error rate';
      const message = `the cable of ${port.name} has a bit error rate of ${observed}`;
      return [
        observed > expected &&
          codes.at(severityOf(profile, 'rdma.maxBitErrorRate'), 'rdma.cable', {
            ...place,
            observed,
            expected,
            message,
          }),
      ];
    }),
});
