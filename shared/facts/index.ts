import { z } from 'zod';
import { gpusSchema } from './gpus.ts';
import { ncclSchema } from './nccl.ts';
import { pciSchema } from './pci.ts';
import { rdmaSchema } from './rdma.ts';

/** Every kind of fact. Raise a version when a schema changes so that older stored facts no longer fit it. */
export const FACTS = {
  gpus: { version: 1, schema: gpusSchema },
  pci: { version: 1, schema: pciSchema },
  rdma: { version: 1, schema: rdmaSchema },
  nccl: { version: 1, schema: ncclSchema },
} as const;

export type FactKind = keyof typeof FACTS;
export type FactValue<K extends FactKind> = z.infer<(typeof FACTS)[K]['schema']>;

export const isFactKind = (kind: string): kind is FactKind => Object.hasOwn(FACTS, kind);

export const factErrorSchema = z.object({
  cause: z.enum(['missing', 'failed', 'timeout', 'unreadable']),
  message: z.string(),
  /** For a timeout: how long the call has gone unanswered, across tries. */
  stuckMs: z.number().optional(),
});
export type FactError = z.infer<typeof factErrorSchema>;

/** A value, or why there is none. */
export type Observed<T> = { value: T; error?: undefined } | { value?: undefined; error: FactError };

export type Facts = { [K in FactKind]?: Observed<FactValue<K>> };
