import { z } from 'zod';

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
    estimateSeconds: z.number().describe('For healthy nodes. Retests add to it'),
  })
  .meta({ id: 'Preview' });

export type Preview = z.infer<typeof previewSchema>;
