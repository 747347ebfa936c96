import { createRoute, z } from '@hono/zod-openapi';
import { nodeSchema, runSchema } from '../../../shared/verdict.ts';
import type { Api, Services } from '../api.ts';
import { json, needs, TOKEN_PROBLEMS } from '../api.ts';

const RECENT_RUNS = 100;

export function addListRoutes(app: Api, { fleet, store, tokens }: Services): void {
  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/nodes',
      summary: "Every node's verdict",
      ...needs(tokens, 'read'),
      responses: { 200: json(z.object({ nodes: z.array(nodeSchema) }), 'In name order'), ...TOKEN_PROBLEMS },
    }),
    (c) => c.json({ nodes: fleet.names().map((name) => fleet.verdictOf(name)) }, 200),
  );

  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/runs',
      summary: `The last ${RECENT_RUNS} runs`,
      ...needs(tokens, 'read'),
      responses: {
        200: json(z.object({ runs: z.array(runSchema.omit({ nodes: true, fabric: true })) }), 'The newest first'),
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => c.json({ runs: store.runs.recent(RECENT_RUNS) }, 200),
  );
}
