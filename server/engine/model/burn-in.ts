import { z } from 'zod';
import { allowedErrorsSchema, DEFAULT_BURN_IN_SECONDS } from '../../../shared/run-options.ts';
import type { Cohort } from './check.ts';
import { defineGpuLimits, type Profile, sizeSchema } from './profile.ts';

// A burn-in's terms. Deliveries, retests and the reading of counters depend on them too.

export const burnInLimits = defineGpuLimits('burnIn', {
  minHours: z
    .number()
    .positive()
    .max(720)
    .optional()
    .describe("The least that earns a pass where the profile's plan is burn-in; by default 24"),
  allowedErrors: allowedErrorsSchema
    .optional()
    .describe(
      "The crashes, Xids and dropped links that a node may have before its clock restarts. A delivery's default is 0",
    ),
  size: sizeSchema.default('256MiB').describe('Of the collective that runs beside the load'),
});

export const leastBurnInSeconds = (profile: Profile): number =>
  Math.round((burnInLimits.of(profile).minHours ?? DEFAULT_BURN_IN_SECONDS / 3600) * 3600);

/** Undefined where the burn-in has no term on errors. */
export const allowedErrorsOf = ({ spec, profile }: Cohort): number | undefined =>
  spec.allowedErrors ?? burnInLimits.of(profile).allowedErrors;
