import { z } from 'zod';
import { findingSchema } from './finding.ts';
import { runSchema, STATUSES } from './verdict.ts';

// Reports, comparisons and the audit log, as the REST API shows them.

export const REPORT_FORMATS = ['html', 'json', 'junit', 'csv', 'bundle'] as const;
export type ReportFormat = (typeof REPORT_FORMATS)[number];

export const FORMAT_FILES: Record<ReportFormat, { extension: string; type: string }> = {
  html: { extension: '.html', type: 'text/html; charset=utf-8' },
  json: { extension: '.json', type: 'application/json' },
  junit: { extension: '.xml', type: 'application/xml' },
  csv: { extension: '.csv', type: 'text/csv; charset=utf-8' },
  bundle: { extension: '.tar.gz', type: 'application/gzip' },
};

const statusSchema = z.enum(STATUSES);
export const statusChangeSchema = z.object({ node: z.string(), before: statusSchema, after: statusSchema });

export const judgedRunSchema = z
  .object({
    ...runSchema.shape,
    judgedUnder: z.string().describe("The other profile's name"),
    changes: z.array(statusChangeSchema).describe("Against the run's own verdicts"),
  })
  .meta({ id: 'JudgedRun' });
export type JudgedRun = z.infer<typeof judgedRunSchema>;

/** Run-to-run noise is a few percent, and the least gap that makes an outlier among nodes is the same. */
export const DEFAULT_DRIFT_PERCENT = 10;

const nodeFindingSchema = z.object({
  node: z.string().nullable().describe('null for the fabric'),
  finding: findingSchema,
});
const changeShape = { what: z.string(), before: z.string().nullable(), after: z.string().nullable() };
const driftShape = {
  measure: z.string(),
  unit: z.string(),
  before: z.number(),
  after: z.number(),
  percent: z.number(),
  worse: z.boolean(),
};

export const runDiffSchema = z
  .object({
    before: z.string(),
    after: z.string(),
    simulated: z.boolean(),
    thresholdPercent: z.number(),
    onlyBefore: z.array(z.string()),
    onlyAfter: z.array(z.string()),
    statuses: z.array(statusChangeSchema),
    newFindings: z.array(nodeFindingSchema),
    clearedFindings: z.array(nodeFindingSchema),
    inventory: z.array(z.object({ hostlist: z.string(), ...changeShape })).describe('Parts and versions'),
    limits: z.array(z.object(changeShape)).describe("The profile's keys"),
    medians: z.array(z.object(driftShape)).describe('Of every measure, over the nodes in both runs'),
    drifts: z
      .array(z.object({ node: z.string(), part: z.string(), ...driftShape }))
      .describe('Past the threshold, the largest first'),
  })
  .meta({ id: 'RunDiff' });
export type RunDiff = z.infer<typeof runDiffSchema>;

export const auditRecordSchema = z
  .object({
    id: z.int(),
    at: z.iso.datetime(),
    actor: z.string(),
    action: z.string(),
    subject: z.string(),
    detail: z.record(z.string(), z.unknown()),
  })
  .meta({ id: 'AuditEntry' });
export type AuditRecord = z.infer<typeof auditRecordSchema>;

const offenderSchema = z.object({
  /** Separate occasions, whatever the number of findings on each. */
  failures: z.int(),
  codes: z.array(z.string()),
  lastAt: z.iso.datetime(),
});

export const historySchema = z
  .object({
    nodes: z.array(offenderSchema.extend({ name: z.string() })),
    parts: z.array(
      offenderSchema.extend({ serial: z.string(), nodes: z.array(z.string()).describe('Where it was at the time') }),
    ),
    suspects: z
      .array(z.object({ name: z.string(), times: z.int(), lastAt: z.iso.datetime(), lastWhy: z.string() }))
      .default([])
      .describe('Nodes that diagnoses of jobs have named, the most often first'),
  })
  .meta({ id: 'History' });
