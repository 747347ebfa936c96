import { z } from 'zod';

export const retentionSchema = z
  .strictObject({
    days: z.number().min(1).default(365),
    maxGiB: z.number().positive().default(50),
  })
  .prefault({});

export const serverConfigSchema = z.strictObject({
  gate: z
    .strictObject({
      /** With `accepted`, a node takes no job until it has passed. */
      require: z.enum(['not-failed', 'accepted']).default('not-failed'),
      /** With `observe`, the gate lets every node through, and `status --would-deny` shows the rest. */
      mode: z.enum(['enforce', 'observe']).default('enforce'),
      /** The most failed nodes that are denied at once. */
      cap: z
        .strictObject({
          count: z.int().min(1).optional(),
          share: z.number().positive().max(1, 'a share lies between 0 and 1: write 0.1 for 10%').optional(),
        })
        .prefault({}),
    })
    .prefault({}),
  retention: retentionSchema,
  live: z
    .strictObject({
      /** How often agents read their GPUs and ports. With 0 they only follow the kernel log. */
      pollSeconds: z.int().min(0).max(86_400).default(15),
      /** How long after a boot its drivers, services and links may take to come up. */
      bootGraceSeconds: z.int().min(0).max(86_400).default(300),
    })
    .prefault({}),
});

export type ServerConfig = z.output<typeof serverConfigSchema>;
