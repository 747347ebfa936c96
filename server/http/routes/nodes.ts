import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { oneLine } from '../../../shared/text.ts';
import { nodeSchema } from '../../../shared/verdict.ts';
import { Refusal } from '../../refusal.ts';
import { type Api, json, needs, problem, type Services, TOKEN_PROBLEMS, text } from '../api.ts';

const MAX_REASON_LENGTH = 160;
const request = { params: z.object({ name: z.string() }) };

export function addNodeRoutes(app: Api, { fleet, tokens }: Services): void {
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
    (c) => {
      const { gate, status, reason = status } = fleet.verdictOf(c.req.valid('param').name);
      return c.text(gate === 'allow' ? 'allow\n' : `deny ${oneLine(reason, MAX_REASON_LENGTH)}\n`, 200);
    },
  );
}
