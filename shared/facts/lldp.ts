import { z } from 'zod';

export const lldpSchema = z.object({
  neighbours: z.array(z.object({ interface: z.string(), switch: z.string(), port: z.string().nullable() })),
});

export type Lldp = z.infer<typeof lldpSchema>;
