import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { oneLine } from '../../../shared/text.ts';
import { nodeSchema } from '../../../shared/verdict.ts';
import { gateLineOf } from '../../fleet/verdicts.ts';
import { Refusal } from '../../refusal.ts';
import { type Api, json, needs, problem, type Services, TOKEN_PROBLEMS, text } from '../api.ts';
import { addWaiverRoutes } from './waivers.ts';

const request = { params: z.object({ name: z.string() }) };

export function addNodeRoutes(app: Api, services: Services): void {
  const { fleet, tokens } = services;
  addWaiverRoutes(app, services);
  const known = (name: string) => {
    if (!fleet.has(name)) throw new Refusal(404, `no agent has joined as ${oneLine(name, 80)}`);
    return name;
  };

  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/nodes/{name}',
      summary: "One node's verdict",
      ...needs(tokens, 'read'),
      request,
      responses: { 200: json(nodeSchema, 'The node'), 404: problem('No such node'), ...TOKEN_PROBLEMS },
    }),
    (c) => c.json(fleet.verdictOf(known(c.req.valid('param').name)), 200),
  );

  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/nodes/{name}/gate',
      summary: 'Whether a job may start on the node',
      ...needs(tokens, 'read'),
      request,
      responses: {
        200: text('One line: `allow`, or `deny REASON`. An unknown node counts as untested'),
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => c.text(`${gateLineOf(fleet.verdictOf(c.req.valid('param').name))}\n`, 200),
  );
}
