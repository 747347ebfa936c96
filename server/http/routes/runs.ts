import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { previewSchema } from '../../../shared/run-options.ts';
import { runSchema } from '../../../shared/verdict.ts';
import { previewOf } from '../../runs/preview.ts';
import { discardedBy } from '../../runs/request.ts';
import { type Api, json, jsonBody, needs, problem, type Services, TOKEN_PROBLEMS } from '../api.ts';
import { runRequestIn, runRequestSchema } from '../requests.ts';

export const runParams = z.object({ id: z.string() });
export const NO_SUCH_RUN = { 404: problem('No such run') };

const rollingRequestSchema = z
  .strictObject({
    maxOut: z.int().min(2, 'a pair needs 2 nodes').default(8).describe('The most nodes drained at once'),
  })
  .describe('Drain a few nodes in Slurm, wait for their jobs, test them, give them back, and go on');

export function addRunRoutes(app: Api, { runs, fleet, tokens }: Services): void {
  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/runs/preview',
      summary: 'What a run would do: its stages, the missing tools and a time estimate. It only probes',
      ...needs(tokens, 'operator'),
      request: { body: jsonBody(runRequestSchema) },
      responses: {
        200: json(previewSchema, 'The preview. Nothing is stored'),
        400: problem('A malformed request'),
        422: problem('Unknown nodes, a bad hostlist, a bad profile or bad options'),
        ...TOKEN_PROBLEMS,
      },
    }),
    async (c) => {
      const request = runRequestIn(c.req.valid('json'));
      fleet.assertJoined(request.nodes);
      const spec = runs.specFor(request);
      return c.json({ ...(await previewOf(spec, fleet.agentOf)), discards: discardedBy(spec, fleet) }, 200);
    },
  );

  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/runs',
      summary: 'Start a run',
      ...needs(tokens, 'operator'),
      request: {
        headers: z.object({ 'idempotency-key': z.string().min(1).max(255).optional() }),
        body: jsonBody(runRequestSchema.extend({ rolling: rollingRequestSchema.optional() })),
      },
      responses: {
        202: json(runSchema, 'The run; with a known Idempotency-Key, the one that it started'),
        400: problem('A malformed request'),
        409: problem('Some of the nodes are in another run'),
        422: problem('Unknown nodes, a bad hostlist or a bad profile'),
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => {
      const { rolling, ...request } = c.req.valid('json');
      const run = runs.start({ ...runRequestIn(request), rolling }, c.req.valid('header')['idempotency-key']);
      return c.json(run, 202, { location: `/v1/runs/${run.id}` });
    },
  );

  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/runs/{id}',
      summary: "A run's progress, or its result",
      ...needs(tokens, 'read'),
      request: { params: runParams },
      responses: { 200: json(runSchema, 'The run'), ...NO_SUCH_RUN, ...TOKEN_PROBLEMS },
    }),
    (c) => c.json(runs.get(c.req.valid('param').id), 200),
  );

  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/runs/{id}/cancel',
      summary: 'Cancel a run. Faults that it has already confirmed stand',
      ...needs(tokens, 'operator'),
      request: { params: runParams },
      responses: { 200: json(runSchema, 'The run, once its nodes are free'), ...NO_SUCH_RUN, ...TOKEN_PROBLEMS },
    }),
    async (c) => c.json(await runs.cancel(c.req.valid('param').id), 200),
  );
}
