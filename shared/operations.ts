import { z } from 'zod';
import { findingSchema } from './finding.ts';
import { DAY_MS } from './units.ts';

// What people decide about nodes, as the REST API shows it.

export const unmeasuredSchema = z.object({ check: z.string(), part: z.string().optional(), reason: z.string() });
export type Unmeasured = z.infer<typeof unmeasuredSchema>;

export const waiverSchema = z
  .object({
    id: z.string(),
    hostlist: z.string(),
    codes: z.array(z.string()).describe('Finding codes, or whole checks'),
    part: z.string().optional().describe('Only this part, such as mlx5_3:1, "rail 3" or "GPU 2"'),
    author: z.string(),
    reason: z.string(),
    createdBy: z.string().describe('The token that was used'),
    createdAt: z.iso.datetime(),
    expiresAt: z.iso.datetime(),
    revokedAt: z.iso.datetime().optional(),
  })
  .meta({ id: 'Waiver' });
export type Waiver = z.infer<typeof waiverSchema>;

export const nodeWaiverSchema = z
  .object({
    ...waiverSchema.shape,
    findings: z.array(findingSchema).describe('What it excuses on this node, as it was found'),
    unmeasured: z.array(unmeasuredSchema).describe('The required checks that it lets go unmeasured'),
  })
  .meta({ id: 'NodeWaiver' });
export type NodeWaiver = z.infer<typeof nodeWaiverSchema>;

export const hasExcused = ({ findings, unmeasured }: NodeWaiver): boolean => findings.length + unmeasured.length > 0;

export const isInForce = ({ expiresAt, revokedAt }: Waiver, nowMs: number): boolean =>
  revokedAt === undefined && nowMs < Date.parse(expiresAt);

export const MAX_MAINTENANCE_MS = 90 * DAY_MS;

export const maintenanceSchema = z.object({ until: z.iso.datetime(), note: z.string().optional() });
export type Maintenance = z.infer<typeof maintenanceSchema>;

export const quarantineSchema = z.object({
  reason: z.string(),
  by: z.string().describe('The token that was used'),
  at: z.iso.datetime(),
});
export type Quarantine = z.infer<typeof quarantineSchema>;

const serial = z.string().trim().min(1).max(100);

export const repairSchema = z
  .object({
    node: z.string(),
    note: z.string(),
    substitutions: z
      .array(z.strictObject({ from: serial, to: serial }))
      .max(100)
      .default([])
      .describe('Serial numbers of the parts that were replaced'),
    by: z.string().describe('The token that was used'),
    at: z.iso.datetime(),
  })
  .meta({ id: 'Repair' });
export type Repair = z.infer<typeof repairSchema>;
