import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { profileHeadShape } from '../../engine/model/profile.ts';
import { learnProfile } from '../../runs/learn.ts';
import { type Api, json, jsonBody, needs, problem, type Services, TOKEN_PROBLEMS } from '../api.ts';
import { namesIn, nodesSchema } from '../requests.ts';

export function addProfileRoutes(app: Api, { tokens, fleet, store }: Services): void {
  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/profiles/draft',
      summary: 'Draft a profile from known-good nodes',
      ...needs(tokens, 'operator'),
      request: { body: jsonBody(z.strictObject({ name: profileHeadShape.name, nodes: nodesSchema })) },
      responses: {
        200: json(z.record(z.string(), z.unknown()), 'The profile. Nothing is stored'),
        422: problem('Unknown nodes, or nodes that are not alike'),
        502: problem('An agent cannot be reached'),
        ...TOKEN_PROBLEMS,
      },
    }),
    async (c) => {
      const { name, nodes } = c.req.valid('json');
      return c.json(await learnProfile(name, namesIn(nodes), fleet, store), 200);
    },
  );
}
