import { z } from 'zod';
import { JOB_ERROR_IDS } from '../job-errors.ts';

const placeShape = { rank: z.int().nullable(), host: z.string().nullable() };

export const jobLogSchema = z.object({
  outcome: z.enum(['finished', 'hung', 'died', 'unknown']),
  suspects: z.array(z.object({ ...placeShape, why: z.string() })).describe('Where the trouble began'),
  errors: z
    .array(z.object({ id: z.enum(JOB_ERROR_IDS), ...placeShape, line: z.string() }))
    .describe('The first of each kind, of those that no other explains'),
});

export type JobLog = z.infer<typeof jobLogSchema>;
