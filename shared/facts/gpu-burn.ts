import { z } from 'zod';

export const gpuBurnSchema = z.object({
  tested: z.int(),
  faulty: z.array(z.int()).describe('The GPUs that computed wrong results'),
  died: z.boolean().describe("A GPU's process died, which its last lines still call OK"),
  truncated: z.boolean(),
});

export type GpuBurn = z.infer<typeof gpuBurnSchema>;
