import { z } from 'zod';
import { COLLECTIVES } from './collectives.ts';
import { progressSchema } from './verdict.ts';

export const MAX_TUNED_NODES = 256;
export const budgetSecondsSchema = z.number().min(60).max(86_400).default(1200);

const settingsSchema = z.record(z.string(), z.string());
export type NcclSettings = z.infer<typeof settingsSchema>;

const effectSchema = z.object({
  collective: z.enum(COLLECTIVES),
  sizeBytes: z.int(),
  beforeUs: z.number(),
  afterUs: z.number(),
  gainPercent: z.number().describe('Of the rate. A cost is negative'),
});
export type Effect = z.infer<typeof effectSchema>;

const triedSchema = z.object({
  settings: settingsSchema,
  result: z.enum(['recommended', 'no-gain', 'too-costly', 'broken', 'out-of-time']),
  detail: z.string().optional(),
  allReduce: z.array(effectSchema).describe('At each size. Confirmed only for a change that is recommended'),
  costs: z.array(effectSchema).describe('What it makes slower, beyond the noise'),
});
export type Tried = z.infer<typeof triedSchema>;

export const tuningSchema = z
  .object({
    id: z.string(),
    state: z.enum(['running', 'completed', 'cancelled', 'failed']),
    error: z.string().optional(),
    simulated: z.boolean(),
    hostlist: z.string(),
    progress: progressSchema.optional(),
    recommended: settingsSchema.describe('Empty where the present settings should be kept'),
    tried: z.array(triedSchema),
    worth: z.array(z.object({ feature: z.enum(['GPUDirect', 'SHARP']), allReduce: z.array(effectSchema) })),
    trainingStepMs: z.object({ before: z.number(), after: z.number() }).optional(),
    notes: z.array(z.string()).describe('What could not be measured'),
  })
  .meta({ id: 'Tuning' });
export type Tuning = z.infer<typeof tuningSchema>;
