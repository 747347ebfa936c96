import { z } from 'zod';

export const ethtoolStatsSchema = z.object({ counters: z.record(z.string(), z.string().regex(/^\d+$/)) });

export type EthtoolStats = z.infer<typeof ethtoolStatsSchema>;
