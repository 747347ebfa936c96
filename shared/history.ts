import { z } from 'zod';

const offenderSchema = z.object({
  /** Separate occasions, whatever the number of findings on each. */
  failures: z.int(),
  codes: z.array(z.string()),
  lastAt: z.iso.datetime(),
});

export const historySchema = z
  .object({
    nodes: z.array(offenderSchema.extend({ name: z.string() })),
    parts: z.array(
      offenderSchema.extend({ serial: z.string(), nodes: z.array(z.string()).describe('Where it was at the time') }),
    ),
  })
  .meta({ id: 'History' });
