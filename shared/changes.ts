import { z } from 'zod';
import { findingSchema } from './finding.ts';
import { nodeSchema } from './verdict.ts';

// The log of changes, as the REST API shows it.

const head = { id: z.int().describe('Rises with every change'), at: z.iso.datetime() };

const nodeChangeSchema = z.object({
  ...head,
  node: z.string(),
  from: nodeSchema.shape.status,
  to: nodeSchema.shape.status.describe('The same as `from` where only the gate changed'),
  gate: nodeSchema.shape.gate,
  findings: z.array(findingSchema),
});

const fabricChangeSchema = z.object({ ...head, fabric: z.enum(['found', 'cleared']), finding: findingSchema });

export const changeSchema = z.union([nodeChangeSchema, fabricChangeSchema]).meta({ id: 'Change' });
export type Change = z.infer<typeof changeSchema>;

/** Before the log has given it an id. */
export type NewChange = Omit<z.infer<typeof nodeChangeSchema>, 'id'> | Omit<z.infer<typeof fabricChangeSchema>, 'id'>;
