import { z } from 'zod';
import { deliverySchema, serialKindSchema } from '../../shared/delivery.ts';
import { findingSchema } from '../../shared/finding.ts';
import { waiverSchema } from '../../shared/operations.ts';
import { statusChangeSchema } from '../../shared/reports.ts';
import { nodeSchema, runSchema } from '../../shared/verdict.ts';
import {
  groupFigureSchema,
  groupResultSchema,
  inventorySchema,
  measureInfoSchema,
  pairMapSchema,
  softwareSchema,
  sweepSchema,
} from '../engine/model/digest.ts';

const valuesSchema = z
  .record(z.string(), z.record(z.string(), z.number()))
  .describe('By node, and then by rail or GPU; "" is the node as a whole');

const repairItemSchema = z.object({
  ...findingSchema.shape,
  node: z.string().nullable().describe('null for the fabric'),
  absentKind: serialKindSchema.optional().describe('The kind of a listed part, where none is known to be in its place'),
});

const termResultSchema = z.object({
  check: z.string().optional(),
  term: z.string(),
  required: z.string(),
  measured: z.string().describe("The worst node's, or group's"),
  state: z.enum(['met', 'failed', 'open', 'waived']),
});

/** What every format of a report is made from, and the JSON format itself. */
export const reportSchema = z
  .object({
    kind: z.enum(['run', 'delivery', 'node']),
    id: z.string().describe("The run's id, or the name of the delivery or the node"),
    node: z.string().optional().describe('Set in the report of a single node'),
    state: z.string(),
    accepted: z.boolean(),
    reasons: z.array(z.string()),
    simulated: z.boolean(),
    createdAt: z.iso.datetime().describe('When the run ended, or the delivery was signed or assessed'),
    judged: z
      .object({ profile: z.string(), changes: z.array(statusChangeSchema) })
      .optional()
      .describe('Set if it was judged under another profile'),
    delivery: deliverySchema.optional(),
    terms: z.array(termResultSchema).optional().describe('Of a whole delivery'),
    runs: z.array(runSchema.omit({ nodes: true, fabric: true })),
    nodes: z.array(nodeSchema),
    fabric: z.array(findingSchema),
    toRepair: z.array(repairItemSchema).describe('Confirmed faults, each with its serial'),
    measures: z.array(z.object({ ...measureInfoSchema.shape, values: valuesSchema })),
    pairsRun: z.string().nullable().describe('The run that the pairs, the sweeps and the all-node figures come from'),
    pairMaps: z.array(pairMapSchema),
    sweeps: z.array(sweepSchema),
    allNodes: z.array(groupResultSchema),
    groupFigures: z.array(groupFigureSchema).describe('Of scale steps, and of storage for all nodes together'),
    inventory: z.array(inventorySchema),
    notTested: z.array(
      z.object({ checks: z.array(z.string()), reason: z.string(), hostlist: z.string(), required: z.boolean() }),
    ),
    waivers: z.array(z.object({ ...waiverSchema.shape, excuses: z.array(z.string()) })),
    profiles: z.array(z.object({ profile: z.looseObject({ name: z.string() }), hostlist: z.string() })),
    software: z.array(softwareSchema).describe("The site's own that a benchmark ran on, such as PyTorch"),
    commands: z.array(z.object({ attempt: z.string(), command: z.string() })),
    versions: z.object({ judgedBy: z.array(z.string()), reportedBy: z.string() }).describe("gpugate's own"),
  })
  .meta({ id: 'Report' });

export type Report = z.infer<typeof reportSchema>;
export type ReportMeasure = Report['measures'][number];
export type TermResult = z.infer<typeof termResultSchema>;
export type RepairItem = z.infer<typeof repairItemSchema>;

export function titleOf({ kind, id, node, judged }: Pick<Report, 'kind' | 'id' | 'node' | 'judged'>): string {
  if (kind === 'node') return `Node ${id}`;
  const subject = node ? `Node ${node} in ${kind} ${id}` : `${kind === 'run' ? 'Run' : 'Delivery'} ${id}`;
  return judged ? `${subject} (what-if under ${judged.profile})` : subject;
}

export const samplesOf = ({ values }: ReportMeasure): { node: string; part: string; value: number }[] =>
  Object.entries(values).flatMap(([node, own]) => Object.entries(own).map(([part, value]) => ({ node, part, value })));

/** What the heatmaps are drawn from. */
export type PairsOf = Pick<
  Report,
  'kind' | 'node' | 'pairsRun' | 'measures' | 'pairMaps' | 'nodes' | 'fabric' | 'inventory'
>;
