import { z } from 'zod';
import { unreadable } from '../kit/codes.ts';
import { eachActivePort } from '../kit/parts.ts';
import { defineCheck } from '../model/check.ts';
import { needsRdma } from '../model/hardware.ts';
import { defineCodes } from '../model/outcome.ts';
import { defineLimits, severityOf } from '../model/profile.ts';

/** Counts since the driver loaded include bring-up, so only those above `usual` are worth a warning. */
const ERROR_COUNTERS = {
  symbol_error: { usual: 120, stopsAt: 65_535 },
  link_downed: { usual: 5, stopsAt: 255 },
  link_error_recovery: { usual: 5, stopsAt: 255 },
  local_link_integrity_errors: { usual: 0, stopsAt: 15 },
  excessive_buffer_overrun_errors: { usual: 0, stopsAt: 15 },
  port_rcv_errors: { usual: 120, stopsAt: 65_535 },
};

const limits = defineLimits('rdma', {
  maxErrorCounts: z
    .partialRecord(z.enum(Object.keys(ERROR_COUNTERS)), z.int().min(0))
    .optional()
    .describe(`The most since the driver loaded, of ${Object.keys(ERROR_COUNTERS).join(', ')}`),
});

const codes = defineCodes({
  'rdma.errors': {
    meaning: "A port has counted errors since its driver loaded. It fails only past the profile's limit",
    remedy: 'Reset the counters with `perfquery -R`. If they rise again, clean or replace the cable.',
  },
});

export const rdmaCounters = defineCheck({
  id: 'rdma.counters',
  summary: "Each fabric port's error counters are low.",
  needs: ['rdma'],
  inspects: [],
  dependsOn: [],
  limits: [limits],
  codes: [codes],
  requiredBy: needsRdma,
  judge: ({ node, profile, cohort }) =>
    eachActivePort(cohort, node, ({ port, place }) =>
      Object.entries(ERROR_COUNTERS).map(([name, { usual, stopsAt }]) => {
        const limit = limits.of(profile).maxErrorCounts?.[name];
        if (port.counters[name] === undefined) return limit !== undefined && unreadable(`${name} of ${port.name}`);
        const observed = Number(port.counters[name]);
        const expected = limit ?? usual;
        const message = `${port.name} has counted ${observed} ${name}${observed === stopsAt ? ', where the counter stops' : ''}`;
        const severity =
          limit !== undefined && observed > limit ? severityOf(profile, `rdma.maxErrorCounts.${name}`) : 'warn';
        return (
          (observed > expected || observed === stopsAt) &&
          codes.at(severity, 'rdma.errors', { ...place, observed, expected, message })
        );
      }),
    ),
});
