import { z } from 'zod';

export const memoryRateSchema = z.object({ GBps: z.number(), threads: z.int() });

export const hostMemorySchema = z.object({
  numaNodes: z.array(z.object({ id: z.int(), rate: memoryRateSchema.nullable(), message: z.string().nullable() })),
});

export type MemoryRate = z.infer<typeof memoryRateSchema>;
export type HostMemory = z.infer<typeof hostMemorySchema>;
