import { z } from 'zod';
import { COLLECTIVES } from '../collectives.ts';
import { gpuResultSchema, workerEndingSchema } from './gpu-tests.ts';

/** What NCCL's own log says that it did. */
export const ncclLogSchema = z.object({
  version: z.string().nullable(),
  /** From "Using network": what it would use between nodes, even where it never had to. */
  networks: z.array(z.string()),
  /** From channel lines: what carried data between nodes. */
  netTransports: z.array(z.string()),
  gdrdma: z.boolean(),
  /** Set where a channel went through SHARP, or another reduction in the network. */
  collnet: z.boolean().optional(),
  /** Set where a channel went to another node over NVLink. */
  mnnvl: z.boolean().optional(),
  /** For reductions in the NVSwitches, if it said. With 0 it has only Ring and Tree. */
  nvlsChannels: z.int().optional(),
  /** What it looked for and went on without. */
  lacks: z.array(z.enum(['libibverbs', 'topology-file'])).optional(),
  /** Hosts that sent or received over the network, and never with GPUDirect. */
  stagedHosts: z.array(z.string()),
  /** In the largest communicator, if it said. */
  nodes: z.int().nullable(),
  /** The RDMA ports that it opened, or null if it never said. */
  ports: z.array(z.string()).nullable(),
  warnings: z.array(z.string()),
});

export const ncclRowSchema = z.object({
  collective: z.enum(COLLECTIVES),
  /** As asked for; see actualSizeBytes. */
  sizeBytes: z.int(),
  timeUs: z.number().positive(),
  p50Us: z.number(),
  p99Us: z.number(),
  wrongValues: z.int(),
});

const ncclRankSchema = z.object({
  rank: z.int(),
  pciAddress: z.string(),
  ending: workerEndingSchema,
  message: z.string().nullable(),
  rows: z.array(ncclRowSchema),
  log: ncclLogSchema,
  /** In a burn-in, the matrix products that ran beside the collective. */
  load: gpuResultSchema.optional(),
});

/** One node's ranks in one communicator. */
export const ncclSchema = z.object({
  ranks: z.array(ncclRankSchema),
  /** What each of its ports sent meanwhile, by the port's own counter. */
  sentBytes: z.record(z.string(), z.number()).optional(),
});

export type NcclLog = z.infer<typeof ncclLogSchema>;
export type NcclRow = z.infer<typeof ncclRowSchema>;
export type NcclRank = z.infer<typeof ncclRankSchema>;
export type Nccl = z.infer<typeof ncclSchema>;
