import { z } from 'zod';

const link = z.string().describe('X (itself), NV18, PIX, PXB, PHB, NODE, SYS and the like');

const gpuSchema = z.object({
  index: z.int(),
  gpuLinks: z.array(link).describe('To each GPU, in order'),
  nicLinks: z.array(link).describe('To each of `nics`, in order'),
  cpuAffinity: z.string().nullable(),
  numaAffinity: z.string().nullable(),
  gpuNumaId: z.string().nullable(),
});

export const gpuTopologySchema = z.object({
  gpus: z.array(gpuSchema),
  nics: z.array(z.object({ label: z.string(), device: z.string().nullable() })),
  truncated: z.boolean().describe("A GPU's row is missing or short"),
  matrices: z.int().describe('How many the text holds. The fact describes the first'),
});

export type GpuTopology = z.infer<typeof gpuTopologySchema>;
export type TopologyGpu = z.infer<typeof gpuSchema>;
