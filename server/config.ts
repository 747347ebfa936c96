import { z } from 'zod';

export const serverConfigSchema = z.strictObject({
  gate: z
    .strictObject({
      /** With `accepted`, a node takes no job until it has passed. */
      require: z.enum(['not-failed', 'accepted']).default('not-failed'),
    })
    .prefault({}),
});

export type ServerConfig = z.output<typeof serverConfigSchema>;
