import { z } from 'zod';

export const toolsSchema = z.object({
  /** The benchmark programs that could be started. */
  installed: z.array(z.string()),
  /** How this build of perftest can use GPU memory. */
  perftest: z.object({ cuda: z.boolean(), dmabuf: z.boolean() }),
  /** What the agent's config starts nccl-tests with, if it says. */
  launcher: z.enum(['srun', 'mpirun']).nullable(),
});

export const cublasSchema = z.object({ library: z.string() });
