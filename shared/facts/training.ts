import { z } from 'zod';
import { workerEndingSchema } from './gpu-tests.ts';
import { ncclLogSchema } from './nccl.ts';

export const TRAINING_MODELS = ['tiny', '1b', '7b'] as const;
export type TrainingModel = (typeof TRAINING_MODELS)[number];

const resultSchema = z.object({
  stepMs: z.number().positive(),
  /** Of a step: the time in which the rank only waited for others, and the rest. */
  waitMs: z.number(),
  computeMs: z.number(),
  tokensAStep: z.int(),
  flopsAToken: z.number(),
  /** Of the last step. Null where it is no number. */
  loss: z.number().nullable(),
  /** Checksums: of the first forward pass, and of the last weights where every rank has them all. */
  forward: z.string(),
  weights: z.string().nullable(),
  device: z.string(),
  torch: z.string(),
  nccl: z.string().nullable(),
});

export const trainingRankSchema = z.object({
  ending: workerEndingSchema,
  message: z.string().nullable(),
  result: resultSchema.nullable(),
});

/** One node's ranks, in the order of its GPUs. */
export const trainingSchema = z.object({ ranks: z.array(trainingRankSchema.extend({ log: ncclLogSchema })) });

export type TrainingResult = z.infer<typeof resultSchema>;
