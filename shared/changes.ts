import { z } from 'zod';
import { findingSchema } from './finding.ts';
import { nodeSchema, runSchema } from './verdict.ts';

// The log of changes, as the REST API shows it.

const head = { id: z.int().describe('Rises with every change'), at: z.iso.datetime() };

const nodeChangeSchema = z.object({
  ...head,
  node: z.string(),
  from: nodeSchema.shape.status,
  to: nodeSchema.shape.status.describe('The same as `from` where only the gate changed, or a part began to sink'),
  gate: nodeSchema.shape.gate,
  findings: z.array(findingSchema),
});

const fabricChangeSchema = z.object({ ...head, fabric: z.enum(['found', 'cleared']), finding: findingSchema });

const capChangeSchema = z.object({ ...head, cap: z.enum(['exceeded', 'cleared']), failed: z.int(), limit: z.int() });

const runChangeSchema = z.object({
  ...head,
  run: z.string(),
  ...runSchema.pick({ state: true, accepted: true, reasons: true, hostlist: true }).shape,
});

const deliveryChangeSchema = z.object({ ...head, delivery: z.string(), state: z.literal('signed'), by: z.string() });

export const changeSchema = z
  .union([nodeChangeSchema, fabricChangeSchema, capChangeSchema, runChangeSchema, deliveryChangeSchema])
  .meta({ id: 'Change' });
export type Change = z.infer<typeof changeSchema>;

/** Before the log has given it an id. */
export type NewChange<Each = Change> = Each extends Change ? Omit<Each, 'id'> : never;

export const notifyTestSchema = z.object({
  receivers: z
    .array(z.object({ format: z.string(), failure: z.string().nullable() }))
    .describe("In the config's order"),
});
