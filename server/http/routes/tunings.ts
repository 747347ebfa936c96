import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { unique } from '../../../shared/collections.ts';
import { budgetSecondsSchema, tuningSchema } from '../../../shared/tuning.ts';
import { type Api, json, jsonBody, needs, problem, type Services, TOKEN_PROBLEMS } from '../api.ts';
import { namesIn, nodesSchema } from '../requests.ts';

const ONE = {
  request: { params: z.object({ id: z.string() }) },
  responses: { 200: json(tuningSchema, 'The tuning'), 404: problem('No such tuning'), ...TOKEN_PROBLEMS },
};

export function addTuningRoutes(app: Api, { tokens, tunings }: Services): void {
  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/tunings',
      summary: 'Start measuring NCCL settings on accepted nodes. It changes no setting and no verdict',
      ...needs(tokens, 'operator'),
      request: { body: jsonBody(z.strictObject({ nodes: nodesSchema, budgetSeconds: budgetSecondsSchema })) },
      responses: {
        202: json(tuningSchema, 'The tuning, as it starts'),
        400: problem('A malformed request'),
        409: problem('Some of the nodes are in a run'),
        422: problem('Unknown nodes, too many, or some that are not accepted'),
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => {
      const { nodes, budgetSeconds } = c.req.valid('json');
      const tuning = tunings.start(unique(namesIn(nodes)), budgetSeconds);
      return c.json(tuning, 202, { location: `/v1/tunings/${tuning.id}` });
    },
  );

  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/tunings/{id}',
      summary: "A tuning's progress, or its result",
      ...needs(tokens, 'operator'),
      ...ONE,
    }),
    (c) => c.json(tunings.get(c.req.valid('param').id), 200),
  );

  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/tunings/{id}/cancel',
      summary: 'Cancel a tuning, and free its nodes',
      ...needs(tokens, 'operator'),
      ...ONE,
    }),
    async (c) => c.json(await tunings.cancel(c.req.valid('param').id), 200),
  );
}
