import { z } from 'zod';

const bandwidthRowSchema = z.object({
  sizeBytes: z.int(),
  iterations: z.int().describe('0 in the row of zeros that a killed peer leaves'),
  peakGbps: z.number().nullable().describe('Not measured in timed or long runs'),
  averageGbps: z.number(),
  messageRateMpps: z.number().nullable(),
});

const latencyRowSchema = z.object({
  sizeBytes: z.int(),
  iterations: z.int(),
  minUs: z.number().nullable(),
  maxUs: z.number().nullable(),
  typicalUs: z.number().nullable().describe('The median. A timed run prints only the average'),
  averageUs: z.number().nullable(),
  p99Us: z.number().nullable(),
  p999Us: z.number().nullable(),
});

const runSchema = z.object({
  test: z.string().nullable().describe('The title, such as "RDMA_Write BW Test"'),
  bidirectional: z.boolean().describe('The bandwidth is then the sum of both directions'),
  device: z.string().nullable(),
  linkType: z.string().nullable().describe('IB or Ethernet'),
  connection: z.string().nullable(),
  queuePairs: z.int().nullable(),
  mtuBytes: z.int().nullable(),
  gpuMemory: z.boolean(),
  printedUnit: z.string().nullable(),
  bandwidth: z.array(bandwidthRowSchema),
  latency: z.array(latencyRowSchema),
  finished: z.boolean().describe('Its table has rows and the closing rule, or it is a server that prints none'),
});

export const perftestSchema = z.object({
  runs: z.array(runSchema),
  errors: z.array(z.string()),
  cpuFrequencyWarning: z.boolean(),
  status: z
    .enum(['ok', 'failed', 'truncated'])
    .describe('failed: an error line, a row with no iterations, or only zeros'),
});

export type Perftest = z.infer<typeof perftestSchema>;
export type PerftestRun = z.infer<typeof runSchema>;
