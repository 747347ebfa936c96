import { z } from 'zod';
import { JOB_ERROR_IDS } from '../job-errors.ts';

const placeShape = { rank: z.int().nullable(), host: z.string().nullable() };

export const suspectSchema = z.object({
  ...placeShape,
  gpu: z.string().optional().describe('Its PCI address, or its number on the host'),
  port: z.string().optional(),
  pid: z.int().optional(),
  why: z.string(),
});

export const JOB_OUTCOMES = ['finished', 'hung', 'died', 'unknown'] as const;

export const jobLogSchema = z.object({
  outcome: z.enum(JOB_OUTCOMES),
  suspects: z.array(suspectSchema).describe('Where the trouble began'),
  errors: z
    .array(z.object({ id: z.enum(JOB_ERROR_IDS), ...placeShape, line: z.string() }))
    .describe('The first of each kind, of those that no other explains'),
  isSnapshot: z
    .boolean()
    .optional()
    .describe("It tells only of NCCL's state, which is sound, and not of the job's end"),
});

export type JobLog = z.infer<typeof jobLogSchema>;
export type Suspect = z.infer<typeof suspectSchema>;
