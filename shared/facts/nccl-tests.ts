import { z } from 'zod';
import { COLLECTIVES } from '../collectives.ts';

const placementSchema = z.object({
  timeUs: z.number(),
  algbwGBps: z.number(),
  busbwGBps: z.number(),
  wrong: z.number().nullable().describe('Wrong elements. Null when not checked, and in the old layout'),
  maxError: z.number().nullable().describe("The old layout's largest difference, which need not be 0 in a good run"),
});

const rowSchema = z.object({
  sizeBytes: z.int(),
  count: z.int(),
  type: z.string(),
  redop: z.string().nullable(),
  root: z.int().nullable(),
  outOfPlace: placementSchema,
  inPlace: placementSchema,
});

const runSchema = z.object({
  collective: z.enum(COLLECTIVES).nullable(),
  program: z.string().nullable(),
  version: z.string().nullable(),
  ncclVersion: z.string().nullable(),
  ranks: z.int().describe('As many as the device list names'),
  groups: z.int().describe('More than 1 when NCCL_TESTS_SPLIT divided the ranks into communicators'),
  hosts: z.array(z.string()),
  gpuModels: z.array(z.string()),
  validation: z.boolean().nullable(),
  rows: z.array(rowSchema),
  outOfBounds: z.int().nullable(),
  averageBusbwGBps: z.number().nullable(),
  status: z.enum(['ok', 'failed', 'truncated']),
  errors: z.array(z.string()),
  ranAlone: z
    .boolean()
    .nullable()
    .describe('One of several copies that a launcher started and that never met. Null when a loop would look the same'),
});

export const ncclTestsSchema = z.object({ runs: z.array(runSchema) });

export type NcclTests = z.infer<typeof ncclTestsSchema>;
export type NcclTestsRun = z.infer<typeof runSchema>;
export type NcclTestsRow = z.infer<typeof rowSchema>;
export type NcclTestsPlacement = z.infer<typeof placementSchema>;
