import { z } from 'zod';

export const ENGINES = ['worker', 'nccl-tests'] as const;
export const DEFAULT_BURN_IN_SECONDS = 24 * 3600;
export const MAX_ALLOWED_ERRORS = 100;

export const pairsSchema = z.enum(['needed', 'all']);
export const allowedErrorsSchema = z.int().min(0).max(MAX_ALLOWED_ERRORS);

/** What a run may be asked beyond its nodes, profile and plan. */
export const runOptionsSchema = z.object({
  only: z
    .array(z.string().max(64))
    .min(1)
    .max(100)
    .optional()
    .describe('Benchmark checks to run, with those that they depend on'),
  durationSeconds: z
    .int()
    .min(10)
    .max(30 * 86_400)
    .optional()
    .describe('Of a burn-in; by default a day'),
  engine: z.enum(ENGINES).optional().describe("What runs the collectives: gpugate's worker, or the site's nccl-tests"),
  allowedErrors: allowedErrorsSchema
    .optional()
    .describe("In a burn-in, in place of the profile's burnIn.allowedErrors. A delivery's burn-in always has it"),
  pairs: pairsSchema.optional().describe('all measures every pair of nodes, in N-1 rounds'),
  retest: z
    .boolean()
    .optional()
    .describe('Run what the nodes still need for a pass, with idle accepted nodes as partners'),
});

export type RunOptions = z.infer<typeof runOptionsSchema>;

/** What a run would do. */
export const previewSchema = z
  .object({
    groups: z.array(
      z.object({
        profile: z.string().nullable(),
        hostlist: z.string(),
        stages: z.array(z.object({ check: z.string(), summary: z.string(), seconds: z.number() })),
      }),
    ),
    missing: z.array(z.object({ tool: z.string(), hostlist: z.string(), checks: z.array(z.string()) })),
    unreachable: z.array(z.string()),
    borrowed: z.array(z.string()),
    discards: z.string().optional().describe('The evidence that it would discard, in words'),
    estimateSeconds: z.number().describe('For healthy nodes. Retests add to it'),
  })
  .meta({ id: 'Preview' });

export type Preview = z.infer<typeof previewSchema>;
