import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { NODE_NAME, NODE_NAME_RULE } from '../../../shared/hostlist.ts';
import { DEFAULT_DRIFT_PERCENT, judgedRunSchema, REPORT_FORMATS, runDiffSchema } from '../../../shared/reports.ts';
import { reportSchema } from '../../report/model.ts';
import { type Api, addStreamedRoute, json, jsonBody, needs, problem, type Services, TOKEN_PROBLEMS } from '../api.ts';
import { BAD_QUERY, profileIn, profileRequestSchema } from '../requests.ts';

export const reportQuerySchema = z.object({
  format: z.enum(REPORT_FORMATS).default('html'),
  node: z
    .string()
    .regex(NODE_NAME, NODE_NAME_RULE)
    .optional()
    .describe('The report of this node alone, as a return ticket'),
});

export const REPORT_RESPONSE = {
  description: 'In the format asked for',
  content: {
    'text/html': { schema: z.string() },
    'application/json': { schema: reportSchema },
    'application/xml': { schema: z.string() },
    'text/csv': { schema: z.string() },
    'application/gzip': { schema: z.string().meta({ contentMediaType: 'application/gzip' }) },
  },
};

const runName = z.string().describe("A run's id; `latest`; or a delivery's name, for its all-node run");
const params = z.object({ id: runName });
const otherProfile = jsonBody(z.strictObject({ profile: profileRequestSchema }));
const PROBLEMS = {
  ...BAD_QUERY,
  404: problem('No such run or node'),
  409: problem('The run has not ended'),
  ...TOKEN_PROBLEMS,
};

export function addReportRoutes(app: Api, { tokens, documents, reporter }: Services): void {
  addStreamedRoute(
    app,
    createRoute({
      method: 'get',
      path: '/v1/nodes/{name}/report',
      summary: "A node's report as it stands now, or its signed bundle of evidence",
      ...needs(tokens, 'read'),
      request: { params: z.object({ name: z.string() }), query: reportQuerySchema.omit({ node: true }) },
      responses: { 200: REPORT_RESPONSE, ...BAD_QUERY, 404: problem('No such node'), ...TOKEN_PROBLEMS },
    }),
    (c) => documents.ofNode(c.req.valid('param').name, c.req.valid('query').format),
  );

  addStreamedRoute(
    app,
    createRoute({
      method: 'get',
      path: '/v1/runs/{id}/report',
      summary: "A run's report, or its signed bundle of evidence",
      ...needs(tokens, 'read'),
      request: { params, query: reportQuerySchema },
      responses: { 200: REPORT_RESPONSE, ...PROBLEMS },
    }),
    (c) => documents.ofRun(c.req.valid('param').id, c.req.valid('query')),
  );

  addStreamedRoute(
    app,
    createRoute({
      method: 'post',
      path: '/v1/runs/{id}/report',
      summary: "A run's report, with its evidence judged under another profile. Nothing is stored",
      ...needs(tokens, 'read'),
      request: { params, query: reportQuerySchema, body: otherProfile },
      responses: { 200: REPORT_RESPONSE, 422: problem('A bad profile'), ...PROBLEMS },
    }),
    (c) => documents.ofRun(c.req.valid('param').id, c.req.valid('query'), profileIn(c.req.valid('json').profile)),
  );

  addStreamedRoute(
    app,
    createRoute({
      method: 'post',
      path: '/v1/runs/{id}/judge',
      summary: "The verdicts that a run's evidence gives under another profile. Nothing is stored",
      ...needs(tokens, 'read'),
      request: { params, body: otherProfile },
      responses: {
        200: json(judgedRunSchema, 'The run, as it would have ended'),
        422: problem('A bad profile'),
        ...PROBLEMS,
      },
    }),
    async (c) => {
      const profile = profileIn(c.req.valid('json').profile);
      return reporter.responseOf({ kind: 'judge', id: await documents.endedRun(c.req.valid('param').id), profile });
    },
  );

  addStreamedRoute(
    app,
    createRoute({
      method: 'get',
      path: '/v1/runs/{id}/diff/{later}',
      summary: 'What changed from one run to another',
      ...needs(tokens, 'read'),
      request: {
        params: params.extend({ later: runName }),
        query: z.object({
          threshold: z.coerce
            .number()
            .positive()
            .default(DEFAULT_DRIFT_PERCENT)
            .describe('The least change of a figure that is listed, in percent'),
        }),
      },
      responses: { 200: json(runDiffSchema, 'The changes'), ...PROBLEMS },
    }),
    async (c) => {
      const { id, later } = c.req.valid('param');
      const [before, after] = [await documents.endedRun(id), await documents.endedRun(later)];
      return reporter.responseOf({ kind: 'diff', before, after, thresholdPercent: c.req.valid('query').threshold });
    },
  );
}
