import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { ROLES } from '../../../shared/enrolment.ts';
import { tokenListSchema, tokenNameSchema, tokenSchema } from '../../../shared/tokens.ts';
import { type Api, json, jsonBody, needs, problem, type Services, TOKEN_PROBLEMS } from '../api.ts';

const MAX_LIFETIME_SECONDS = 100 * 365 * 86_400;

export function addTokenRoutes(app: Api, { tokens }: Services): void {
  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/tokens',
      summary: 'Make a token. A join token lasts a day by default, and others for ever',
      ...needs(tokens, 'admin'),
      request: {
        body: jsonBody(
          z.strictObject({
            role: z.enum(ROLES),
            lifetimeSeconds: z.int().min(1).max(MAX_LIFETIME_SECONDS).optional(),
            name: tokenNameSchema.optional().describe('Who or what holds it'),
          }),
        ),
      },
      responses: {
        201: json(z.object({ token: z.string(), ...tokenSchema.shape }), 'The token, shown only this once'),
        400: problem('A malformed request'),
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => {
      const { role, lifetimeSeconds, name } = c.req.valid('json');
      return c.json(tokens.create(role, lifetimeSeconds, name), 201);
    },
  );

  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/tokens',
      summary: 'Every token, without its secret',
      ...needs(tokens, 'admin'),
      responses: { 200: json(tokenListSchema, 'The oldest first'), ...TOKEN_PROBLEMS },
    }),
    (c) => c.json({ tokens: tokens.list() }, 200),
  );

  app.openapi(
    createRoute({
      method: 'delete',
      path: '/v1/tokens/{id}',
      summary: 'Revoke a token, at once and for good',
      ...needs(tokens, 'admin'),
      request: { params: z.object({ id: z.string() }) },
      responses: { 200: json(tokenSchema, 'The revoked token'), 404: problem('No such token'), ...TOKEN_PROBLEMS },
    }),
    (c) => c.json(tokens.revoke(c.req.valid('param').id), 200),
  );
}
