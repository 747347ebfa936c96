import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { quarantineSchema } from '../../../shared/operations.ts';
import { type Api, json, jsonBody, needs, problem, type Services, TOKEN_PROBLEMS } from '../api.ts';
import { namesIn, nodesSchema, wordsSchema } from '../requests.ts';

const PROBLEMS = { 400: problem('A malformed request'), 422: problem('Unknown nodes'), ...TOKEN_PROBLEMS };

export function addQuarantineRoutes(app: Api, { fleet, tokens, clock }: Services): void {
  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/quarantine',
      summary: 'Deny the gate for some nodes until they are released, whatever their status',
      ...needs(tokens, 'operator'),
      request: { body: jsonBody(z.strictObject({ nodes: nodesSchema, reason: wordsSchema(2000) })) },
      responses: {
        200: json(quarantineSchema.extend({ hostlist: z.string() }), 'The hold, and its nodes'),
        ...PROBLEMS,
      },
    }),
    (c) => {
      const { nodes, reason } = c.req.valid('json');
      const names = namesIn(nodes);
      fleet.assertJoined(names);
      const quarantine = { reason, by: c.get('actor'), at: new Date(clock.nowMs()).toISOString() };
      fleet.decisions.putQuarantine(names, quarantine);
      return c.json({ hostlist: compressHostlist(names), ...quarantine }, 200);
    },
  );

  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/quarantine/release',
      summary: 'End a quarantine. A node that has failed stays denied',
      ...needs(tokens, 'operator'),
      request: { body: jsonBody(z.strictObject({ nodes: nodesSchema, reason: wordsSchema(2000).optional() })) },
      responses: { 200: json(z.object({ hostlist: z.string() }), 'Those that were in quarantine'), ...PROBLEMS },
    }),
    (c) => {
      const names = namesIn(c.req.valid('json').nodes);
      // The hold outlives a node's removal, and can be lifted after it.
      fleet.assertJoined(names.filter((node) => !fleet.decisions.quarantineOf(node)));
      const held = names.filter(fleet.decisions.quarantineOf);
      fleet.decisions.putQuarantine(held, null);
      return c.json({ hostlist: compressHostlist(held) }, 200);
    },
  );
}
