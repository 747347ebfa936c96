import { z } from 'zod';

export const toolsSchema = z.object({
  /** The benchmark programs that could be started. */
  installed: z.array(z.string()),
  /** How this build of perftest can use GPU memory. */
  perftest: z.object({ cuda: z.boolean(), dmabuf: z.boolean() }),
  /** What the agent's config starts nccl-tests with, if it says. */
  launcher: z.enum(['srun', 'mpirun']).nullable(),
  /** The names in the agent's config, and the NUMA nodes that have CPUs. Released agents can test none of these. */
  storage: z.array(z.string()).optional(),
  siteBenchmarks: z.array(z.string()).optional(),
  numaNodes: z.array(z.int()).optional(),
});

export const cublasSchema = z.object({ library: z.string() });
