import { createRoute } from '@hono/zod-openapi';
import { previewSchema } from '../../../shared/preview.ts';
import { previewOf } from '../../runs/preview.ts';
import type { Api, Services } from '../api.ts';
import { json, jsonBody, needs, problem, TOKEN_PROBLEMS } from '../api.ts';
import { runRequestIn, runRequestSchema } from '../run-request.ts';
import { addTopologyRoutes } from './topology.ts';

export function addPlanningRoutes(app: Api, services: Services): void {
  const { runs, fleet, tokens } = services;
  addTopologyRoutes(app, services);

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
      return c.json(await previewOf(runs.specFor(request), fleet.agentOf), 200);
    },
  );
}
