import { z } from 'zod';

const names = z.array(z.string());

export const slurmTopologySchema = z.object({
  switches: z.array(z.object({ name: z.string(), nodes: names, switches: names })),
  blocks: z.array(z.object({ name: z.string(), nodes: names })),
  blockSizes: z.array(z.int()),
  errors: z.array(z.string()).describe('Lines and hostlists that could not be read'),
});

export type SlurmTopology = z.infer<typeof slurmTopologySchema>;
