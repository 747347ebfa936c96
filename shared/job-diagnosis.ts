import { z } from 'zod';
import { JOB_OUTCOMES, suspectSchema } from './facts/job-log.ts';
import { runSchema, STATUSES } from './verdict.ts';

// The answer to "which node stopped my job?", as the REST API shows it.

export const jobDiagnosisSchema = z
  .object({
    outcome: z.enum([...JOB_OUTCOMES, 'running']),
    job: z.string().optional(),
    hostlist: z.string(),
    since: z.iso.datetime(),
    until: z.iso.datetime(),
    suspects: z
      .array(
        suspectSchema.extend({
          blame: z
            .enum(['node', 'job', 'unknown'])
            .describe("job: the program's own error, which says nothing of the node"),
          evidence: z.array(z.string()),
          status: z.enum(STATUSES).optional().describe('Of its node, which a suspicion does not change'),
          timesSuspected: z.int().describe('In all jobs, with this one'),
        }),
      )
      .describe('The likeliest first'),
    timeline: z.array(z.object({ at: z.iso.datetime(), hostlist: z.string(), text: z.string() })),
    notes: z.array(z.string()).describe('What could not be seen, and what the job itself said'),
    next: z.string(),
    isOnNodes: z.boolean().describe('Whether processes were found on the GPUs'),
    retest: runSchema.optional(),
  })
  .meta({ id: 'JobDiagnosis' });

export type JobDiagnosis = z.infer<typeof jobDiagnosisSchema>;
