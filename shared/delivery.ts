// A delivery, as the REST API shows it.
import { z } from 'zod';
import { groupsOf } from './collections.ts';
import { compressHostlist } from './hostlist.ts';
import { repairSchema, waiverSchema } from './operations.ts';
import { pairsSchema } from './run-options.ts';
import { oneLine } from './text.ts';
import { planSchema, runSchema } from './verdict.ts';

export const DELIVERY_NAME = /^[A-Za-z0-9][\w.-]{0,62}$/;

export const serialKindSchema = z.enum(['system', 'gpu', 'adapter', 'any']);
const listedSerialSchema = z.object({ kind: serialKindSchema, value: z.string() });

const amendmentSchema = z.object({
  at: z.iso.datetime(),
  by: z.string(),
  changes: z.array(z.object({ what: z.string(), before: z.string().nullable(), after: z.string().nullable() })),
});
export type Amendment = z.infer<typeof amendmentSchema>;

const termsSchema = z
  .object({
    description: z.string().optional(),
    nodes: z.array(z.object({ name: z.string(), serials: z.array(listedSerialSchema) })),
    uncheckedSerials: z.array(z.string()).describe("Columns or parts in the vendor's list that are not compared"),
    amendments: z.array(amendmentSchema).describe('Every change since it was created, the oldest first'),
    profile: z.looseObject({ name: z.string() }),
    plan: planSchema,
    durationSeconds: z.int().optional().describe('Of a burn-in'),
    pairs: pairsSchema.optional().describe("With all, every pair must have been measured. By default the profile's"),
    minAccepted: z.int().nullable().describe('How many nodes must pass; null for all'),
    minAllNodesGBps: z.number().nullable().describe('The floor of the all-reduce bus bandwidth of all nodes together'),
  })
  .meta({ id: 'Terms' });

export const DELIVERY_STATUSES = ['accepted', 'failed', 'wrong-parts', 'missing', 'pending'] as const;

const substitutionSchema = z.object({
  node: z.string(),
  listed: z.string(),
  found: z.string(),
  approvedAt: z.iso.datetime(),
  approvedBy: z.string(),
});

const conditionSchema = z.object({
  id: z.enum(['nodes', 'all-nodes', 'pairs', 'limits', 'idle']),
  state: z.enum(['met', 'failed', 'open']),
  text: z.string(),
});

export const deliverySchema = z
  .object({
    name: z.string(),
    state: z
      .enum(['pending', 'refused', 'ready', 'signed'])
      .describe('ready: every condition is met, and it can be signed'),
    accepted: z.boolean(),
    revision: z
      .string()
      .optional()
      .describe(
        "Changes with the terms, the nodes' statuses, conditions, repairs and waivers. An earlier version gave none",
      ),
    reasons: z.array(z.string()).describe('Why it is not accepted'),
    todo: z.array(z.string()).describe('What is left to do'),
    conditions: z.array(conditionSchema),
    nodes: z.array(
      z.object({
        name: z.string(),
        standing: z.enum(DELIVERY_STATUSES),
        reason: z.string().optional(),
        waived: z.boolean().describe('Whether a waiver excuses anything on it'),
        serialsNotFound: z.array(z.string()),
        partsNotListed: z
          .array(
            z.object({ kind: serialKindSchema.optional(), name: z.string(), slot: z.string(), serial: z.string() }),
          )
          .optional()
          .describe('What is fitted in their place'),
      }),
    ),
    allNodes: z
      .object({
        run: z.string(),
        attempt: z.string().nullable(),
        nodeCount: z.int(),
        busbwGBps: z.number().nullable(),
        groups: z
          .int()
          .optional()
          .describe("Set where the nodes ran in several groups. The attempt and the figure are then the worst group's"),
      })
      .nullable()
      .describe('The run of every accepted node together, since the last repair'),
    burnIn: z
      .object({
        nodeCount: z.int().describe('Those whose burn-in counts'),
        failedCount: z.int(),
        leastSeconds: z.int().nullable(),
        mostErrors: z.int().describe('Of one node, since its clock last started'),
        allowedErrors: z.int(),
      })
      .optional(),
    runs: z.array(runSchema.omit({ nodes: true, fabric: true })),
    repairs: z.array(repairSchema),
    substitutions: z.array(substitutionSchema),
    waivers: z.array(waiverSchema).describe('Those that a verdict rests on'),
    terms: termsSchema,
    signature: z
      .object({ at: z.iso.datetime(), by: z.string(), token: z.string(), note: z.string().optional() })
      .nullable(),
    createdAt: z.iso.datetime(),
    createdBy: z.string(),
    simulated: z.boolean(),
  })
  .meta({ id: 'Delivery' });

export const deliverySummarySchema = z.object({
  name: z.string(),
  hostlist: z.string(),
  profile: z.string(),
  createdAt: z.iso.datetime(),
  signedAt: z.iso.datetime().nullable(),
});

export type ListedSerial = z.infer<typeof listedSerialSchema>;
export type Delivery = z.infer<typeof deliverySchema>;
export type DeliveryNode = Delivery['nodes'][number];
export type DeliveryStatus = DeliveryNode['standing'];
export type Condition = z.infer<typeof conditionSchema>;
export type ApprovedSubstitution = z.infer<typeof substitutionSchema>;

/** The end of a sentence about a serial that was not found. */
export function fittedText(parts: DeliveryNode['partsNotListed'] = []): string {
  const each = parts.map(
    ({ name, slot, serial }) => `${name}${slot && !name.includes(slot) ? ` at ${slot}` : ''} has ${serial}`,
  );
  return parts.length > 0 ? `; ${oneLine(each.join(', '), 300)}, which the list does not` : '';
}

export const wrongPartsSchema = z
  .array(z.object({ node: z.string(), message: z.string() }))
  .describe('Each serial that an unsigned delivery lists for one of these nodes, and that the node does not have');
export type WrongParts = z.infer<typeof wrongPartsSchema>;

/** A row for the nodes that have the same status for the same reason. */
export const statusRowsOf = (nodes: readonly DeliveryNode[]) =>
  groupsOf(nodes, ({ standing, reason }) => `${standing} ${reason}`).map((group) => ({
    standing: group[0].standing,
    reason: group[0].reason,
    hostlist: compressHostlist(group.map(({ name }) => name)),
  }));

export const mustPassOf = ({
  terms,
  nodes,
}: {
  terms: { minAccepted: number | null };
  nodes: readonly unknown[];
}): number => terms.minAccepted ?? nodes.length;

/** An amendment names a term by its key. */
const TERM_NAMES: Record<string, string> = {
  minAccepted: 'nodes that must pass',
  minAllNodesGBps: 'all-node floor in GB/s',
  durationSeconds: 'burn-in in seconds',
};
export const termName = (key: string): string => TERM_NAMES[key] ?? key;
