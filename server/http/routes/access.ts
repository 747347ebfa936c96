import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import {
  announceRequestSchema,
  announceResponseSchema,
  joinRequestSchema,
  joinResponseSchema,
  ROLES,
} from '../../../shared/enrolment.ts';
import { oneLine } from '../../../shared/text.ts';
import { Refusal } from '../../refusal.ts';
import { type Api, json, jsonBody, needs, problem, type Services, TOKEN_PROBLEMS } from '../api.ts';

const MAX_LIFETIME_SECONDS = 100 * 365 * 86_400;
const JOIN_TOKEN_OR_NONE: Record<string, string[]>[] = [{ bearer: ['join'] }, {}];

export function addAccessRoutes(app: Api, { tokens, enrolment, fleet, runs }: Services): void {
  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/tokens',
      summary: 'Make a token. A join token lasts a day by default, and others for ever',
      ...needs(tokens, 'admin'),
      request: {
        body: jsonBody(
          z.strictObject({ role: z.enum(ROLES), lifetimeSeconds: z.int().min(1).max(MAX_LIFETIME_SECONDS).optional() }),
        ),
      },
      responses: {
        201: json(
          z.object({ token: z.string(), expiresAt: z.iso.datetime().nullable() }),
          'The token, shown only this once',
        ),
        400: problem('A malformed request'),
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => {
      const { role, lifetimeSeconds } = c.req.valid('json');
      const { token, expiresAtMs } = tokens.create(role, lifetimeSeconds);
      return c.json({ token, expiresAt: expiresAtMs === null ? null : new Date(expiresAtMs).toISOString() }, 201);
    },
  );

  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/join/ca',
      summary: 'For agents: the CA, to check against the pin in a join token',
      responses: { 200: json(z.object({ caPem: z.string() }), "The CA's certificate") },
    }),
    (c) => c.json({ caPem: enrolment.caPem }, 200),
  );

  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/join',
      summary: 'For agents: join with a token, or renew with a known key',
      security: JOIN_TOKEN_OR_NONE,
      request: { body: jsonBody(joinRequestSchema) },
      responses: {
        200: json(joinResponseSchema, 'A certificate'),
        409: problem('Another key has the name'),
        ...TOKEN_PROBLEMS,
      },
    }),
    async (c) => {
      const { name, csrPem } = c.req.valid('json');
      const certificatePem = await enrolment.certify(name, csrPem, () =>
        tokens.authorise(c.req.header('authorization'), 'join'),
      );
      return c.json({ certificatePem }, 200);
    },
  );

  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/join/announce',
      summary: 'For agents: ask to be dialled, and listed',
      request: { body: jsonBody(announceRequestSchema) },
      responses: {
        200: json(announceResponseSchema, 'Reached'),
        401: problem('An unknown key'),
        502: problem('Not reached'),
      },
    }),
    async (c) => {
      const { name, csrPem, port, ...rest } = c.req.valid('json');
      const host = rest.host ?? c.env.incoming.socket.remoteAddress?.replace(/^::ffff:/, '') ?? '';
      await enrolment.announce(name, csrPem, { host, port });
      return c.json({ host }, 200);
    },
  );

  app.openapi(
    createRoute({
      method: 'delete',
      path: '/v1/nodes/{name}',
      summary: "Forget a node's key, so that its name can join again. Its failures stay",
      ...needs(tokens, 'admin'),
      request: { params: z.object({ name: z.string() }) },
      responses: {
        204: { description: 'Forgotten' },
        404: problem('No such node'),
        409: problem('It is in a run'),
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => {
      const { name } = c.req.valid('param');
      if (!fleet.has(name)) throw new Refusal(404, `no agent has joined as ${oneLine(name, 80)}`);
      runs.assertAvailable([name]);
      enrolment.forget(name);
      return c.body(null, 204);
    },
  );
}
