import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { nodeSchema, STATUSES } from '../../../shared/verdict.ts';
import { trendSchema, trendsIn } from '../../engine/verdict/trends.ts';
import { type Api, json, needs, problem, type Services, TOKEN_PROBLEMS, text } from '../api.ts';
import { gateAnswerOf } from '../gate.ts';
import { STATUS_HEADER } from '../gate-thread.ts';

const request = { params: z.object({ name: z.string() }) };

export function addNodeRoutes(app: Api, { store, fleet, tokens }: Services): void {
  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/nodes/{name}',
      summary: "One node's verdict",
      ...needs(tokens, 'read'),
      request,
      responses: { 200: json(nodeSchema, 'The node'), 404: problem('No such node'), ...TOKEN_PROBLEMS },
    }),
    (c) => {
      const { name } = c.req.valid('param');
      fleet.assertKnown(name);
      return c.json(fleet.verdictOf(name), 200);
    },
  );

  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/nodes/{name}/gate',
      summary: 'Whether a job may start on the node',
      ...needs(tokens, 'read'),
      request,
      responses: {
        200: {
          ...text('One line: `allow`, or `deny REASON`. An unknown node counts as untested'),
          headers: z.object({ [STATUS_HEADER]: z.enum([...STATUSES, 'unknown']).describe("The node's status") }),
        },
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => {
      const { text: line, status } = gateAnswerOf(fleet, c.req.valid('param').name);
      return c.text(line, 200, { [STATUS_HEADER]: status });
    },
  );

  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/nodes/{name}/trends',
      summary: "Each part's figures in the node's last runs, since its hardware, drivers or profile last changed",
      ...needs(tokens, 'read'),
      request,
      responses: {
        200: json(z.object({ trends: z.array(trendSchema) }), 'One for each measure and part'),
        404: problem('No such node'),
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => {
      const { name } = c.req.valid('param');
      fleet.assertKnown(name);
      return c.json({ trends: trendsIn(store.trends.of(name)) }, 200);
    },
  );
}
