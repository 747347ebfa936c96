import { z } from 'zod';
import { findingSchema } from './finding.ts';

export const PLANS = ['quick', 'standard', 'burn-in'] as const;
export const planSchema = z.enum(PLANS, { error: `the plan must be one of: ${PLANS.join(', ')}` });
export type Plan = z.infer<typeof planSchema>;

export const STATUSES = ['pass', 'fail', 'inconclusive', 'untested', 'expired'] as const;
export type Status = (typeof STATUSES)[number];

export const nodeSchema = z
  .object({
    name: z.string(),
    status: z.enum(STATUSES),
    accepted: z.boolean(),
    gate: z.enum(['allow', 'deny']),
    profile: z.string().nullable(),
    findings: z.array(findingSchema),
    reason: z.string().optional().describe('In one line, why the node is not accepted'),
    unmeasured: z
      .array(z.object({ check: z.string(), part: z.string().optional(), reason: z.string() }))
      .describe('Required checks that did not run, and why'),
    testedAt: z.iso.datetime().optional(),
    simulated: z.boolean(),
    scope: z.enum(['node', 'probes']).optional().describe('Set by `check`, which tests no network'),
  })
  .meta({ id: 'Node' });
export type NodeVerdict = z.infer<typeof nodeSchema>;

export const progressSchema = z.object({
  stage: z.string(),
  round: z.int(),
  tasksDone: z.int(),
  tasksTotal: z.int(),
  shareDone: z.number().describe('Of this round, counting steps within unfinished tasks'),
});
export type Progress = z.infer<typeof progressSchema>;

export const runSchema = z
  .object({
    id: z.string(),
    state: z.enum(['running', 'done', 'cancelled']),
    accepted: z.boolean(),
    reasons: z.array(z.string()),
    simulated: z.boolean(),
    pairRounds: z.int(),
    nodes: z.array(nodeSchema).describe('Frozen when the run ends; empty until then'),
    fabric: z.array(findingSchema),
    plan: planSchema,
    hostlist: z.string(),
    startedAt: z.iso.datetime(),
    endedAt: z.iso.datetime().optional(),
    progress: progressSchema.optional(),
  })
  .meta({ id: 'Run' });
export type Run = z.infer<typeof runSchema>;
