import { z } from 'zod';
import { findingSchema } from './finding.ts';
import { maintenanceSchema, nodeWaiverSchema, quarantineSchema, unmeasuredSchema } from './operations.ts';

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
    inferred: z.string().optional().describe('What it was held to by the fleet, where the profile does not say'),
    findings: z.array(findingSchema),
    reason: z.string().optional().describe('In one line, why the node is not accepted'),
    unmeasured: z.array(unmeasuredSchema).describe('Required checks that did not run, and why'),
    waivers: z.array(nodeWaiverSchema).default([]).describe('Those in force on this node'),
    changes: z.array(z.string()).optional().describe('What was replaced or upgraded since it was measured'),
    allowedBy: z.enum(['observe', 'cap']).optional().describe('Why the gate lets through a node that it would deny'),
    maintenance: maintenanceSchema.optional().describe('While this lasts, nothing new fails the node'),
    quarantine: quarantineSchema.optional().describe("A person's hold, which denies the gate whatever the status"),
    silent: z
      .object({ since: z.iso.datetime(), ageSeconds: z.int() })
      .optional()
      .describe('Set while its agent does not answer: the age of all that is known'),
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

const rollingSchema = z.object({
  maxOut: z.int(),
  batches: z.array(z.string()).describe('The ids of their runs, in order'),
  out: z.array(z.string()).describe('The nodes that it holds now'),
  skipped: z.array(z.object({ node: z.string(), reason: z.string() })),
});
export type Rolling = z.infer<typeof rollingSchema>;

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
    discards: z.string().optional().describe('The evidence that it discards unless it is cancelled, in words'),
    rolling: rollingSchema.optional().describe('Set for a rolling run, whose measurements are in its batches'),
    batchOf: z.string().optional().describe('The rolling run that this is a batch of'),
  })
  .meta({ id: 'Run' });
export type Run = z.infer<typeof runSchema>;
