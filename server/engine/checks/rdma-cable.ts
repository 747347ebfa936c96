import { z } from 'zod';
import { isPresent } from '../../../shared/collections.ts';
import { unjudged, unreadable } from '../kit/codes.ts';
import { eachActivePort } from '../kit/parts.ts';
import { defineCheck } from '../model/check.ts';
import { defineCodes } from '../model/outcome.ts';
import { defineLimits, isProvisional, severityOf } from '../model/profile.ts';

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
  withoutFacts: (profile, why) => [unjudged(profile, 'rdma.maxBitErrorRate', why, 'warn')],
  judge: ({ node, facts, profile, cohort }) =>
    eachActivePort(cohort, node, ({ port, place }) => {
      const { maxBitErrorRate: expected } = limits.of(profile);
      const link = facts.cables.ports.find((each) => each.port === port.name)?.link;
      const rates = [link?.effectiveBer, link?.symbolBer].filter(isPresent);
      if (expected === undefined) return 'the profile has no limit';
      const why = `the bit error rate of ${port.name}${link?.error ? ` (mlxlink: ${link.error})` : ''}`;
      if (rates.length === 0)
        return isProvisional(profile, 'rdma.maxBitErrorRate') ? `${why} is unknown` : [unreadable(why)];
      const observed = Math.max(...rates);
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
