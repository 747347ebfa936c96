import { z } from 'zod';

const rasRankSchema = z.object({
  rank: z.int().describe('Within the communicator'),
  jobRank: z.int().nullable().describe('Within the largest'),
  address: z.string().nullable(),
  pid: z.int().nullable(),
  gpu: z.int().nullable(),
});

/** What NCCL's RAS says of a job. Its text lists only the ranks that differ from the rest. */
export const rasSchema = z.object({
  communicators: z.array(
    z.object({
      id: z.string(),
      size: z.int(),
      missing: z.array(rasRankSchema).describe('They did not answer'),
      behind: z.array(rasRankSchema).describe('They have launched fewer collectives than others'),
      ahead: z.array(rasRankSchema).describe('They have launched more, and so wait'),
      failed: z.array(rasRankSchema),
      counts: z.string().describe('The same in two reports if no rank has moved'),
    }),
  ),
  isTroubled: z.boolean().describe('Also where it does not say which ranks are'),
  truncated: z.boolean(),
});

/** The processes that are on this node's GPUs now. */
export const jobProcessesSchema = z.object({
  processes: z.array(
    z.object({
      pid: z.int(),
      gpu: z.string().nullable(),
      state: z.enum(['running', 'stopped', 'blocked', 'unknown']).describe('blocked: in the kernel, at each look'),
      rank: z.int().nullable(),
      job: z.string().nullable().describe("Slurm's id"),
    }),
  ),
});

/** Two reports some seconds apart, since ranks that are still moving differ in any one. */
export const rasReportsSchema = z.object({ first: rasSchema, second: rasSchema });

export type Ras = z.infer<typeof rasSchema>;
export type RasRank = z.infer<typeof rasRankSchema>;
export type JobProcess = z.infer<typeof jobProcessesSchema>['processes'][number];
