import { createRoute } from '@hono/zod-openapi';
import { topologySchema } from '../../../shared/topology.ts';
import { learnCables } from '../../fleet/learn-cables.ts';
import { type Api, json, jsonBody, needs, problem, type Services, TOKEN_PROBLEMS } from '../api.ts';

export function addTopologyRoutes(app: Api, { store, fleet, tokens }: Services): void {
  const answer = json(topologySchema, 'The whole topology');

  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/topology',
      summary: 'Where the nodes are, and where their cables end',
      ...needs(tokens, 'read'),
      responses: { 200: answer, ...TOKEN_PROBLEMS },
    }),
    (c) => c.json(store.topology.get(), 200),
  );

  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/topology',
      summary: 'Replace the parts of the topology that are given. Runs under way keep theirs',
      ...needs(tokens, 'operator'),
      request: { body: jsonBody(topologySchema.partial()) },
      responses: { 200: answer, 400: problem('A malformed request'), ...TOKEN_PROBLEMS },
    }),
    (c) => c.json(store.topology.put(c.req.valid('json')), 200),
  );

  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/topology/lldp',
      summary: "Replace the cables with the agents' LLDP neighbours",
      ...needs(tokens, 'operator'),
      responses: { 200: answer, 422: problem('No agent knows a neighbour'), ...TOKEN_PROBLEMS },
    }),
    async (c) =>
      c.json(store.topology.put({ cables: await learnCables(fleet, store.topology.get().cables), slowLinks: [] }), 200),
  );
}
