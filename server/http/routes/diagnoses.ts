import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { jobLogSchema } from '../../../shared/facts/job-log.ts';
import { NODE_NAME } from '../../../shared/hostlist.ts';
import { jobDiagnosisSchema } from '../../../shared/job-diagnosis.ts';
import { HOUR_MS } from '../../../shared/units.ts';
import { diagnose } from '../../diagnose/diagnose.ts';
import { Refusal } from '../../refusal.ts';
import { type Api, json, jsonBody, needs, problem, type Services, TOKEN_PROBLEMS } from '../api.ts';
import { momentSchema, namesIn, nodesSchema } from '../requests.ts';

const requestSchema = z.strictObject({
  nodes: nodesSchema.optional().describe("The job's nodes. Only with a log may they be left out"),
  job: z
    .string()
    .regex(/^[\w.+-]{1,64}$/)
    .optional()
    .describe("Its id. On a shared node, other Slurm jobs' processes are left out"),
  since: momentSchema.optional().describe('When it began; by default an hour before its end'),
  until: momentSchema.optional().describe('When it ended. Without this, the agents also look at what runs now'),
  ending: z.enum(['finished', 'died']).optional().describe('As its scheduler saw it'),
  failedNode: z.string().regex(NODE_NAME).optional().describe('The node that its scheduler blamed'),
  log: jobLogSchema
    .extend({ errors: jobLogSchema.shape.errors.default([]) })
    .optional()
    .describe('What its log shows: the summary that `gpugate inspect --json` prints will do'),
  retest: z.boolean().optional().describe("Test the suspects with the job's other nodes, once all are free"),
});

export function addDiagnosisRoutes(app: Api, services: Services): void {
  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/diagnoses',
      summary: 'Which nodes a job hung or died of. It takes up to a minute, and changes no status',
      ...needs(services.tokens, 'operator'),
      request: { body: jsonBody(requestSchema) },
      responses: {
        200: json(jobDiagnosisSchema, 'The suspects, their evidence and the next step'),
        400: problem('A malformed request'),
        422: problem('No known node and no log, or a beginning after the end'),
        ...TOKEN_PROBLEMS,
      },
    }),
    async (c) => {
      const { nodes = [], since, until, ...rest } = c.req.valid('json');
      const untilMs = until === undefined ? undefined : Date.parse(until);
      const endMs = untilMs ?? services.clock.nowMs();
      const sinceMs = since === undefined ? endMs - HOUR_MS : Date.parse(since);
      if (sinceMs > endMs) throw new Refusal(422, `the job cannot have begun after ${new Date(endMs).toISOString()}`);
      return c.json(await diagnose({ ...rest, nodes: namesIn(nodes), sinceMs, untilMs }, services), 200);
    },
  );
}
