import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import {
  announceRequestSchema,
  announceResponseSchema,
  joinRequestSchema,
  joinResponseSchema,
} from '../../../shared/enrolment.ts';
import { mismatchBetween, RELEASE, type Release } from '../../../shared/protocol.ts';
import { oneLine } from '../../../shared/text.ts';
import { Refusal } from '../../refusal.ts';
import { type Api, json, jsonBody, needs, problem, type Services, TOKEN_PROBLEMS } from '../api.ts';

const JOIN_TOKEN_OR_NONE: Record<string, string[]>[] = [{ bearer: ['join'] }, {}];

const JWT = /^Bearer +([\w-]+\.[\w-]+\.[\w-]+)$/i;

function assertCompatible(agent: Release): void {
  const mismatch = mismatchBetween(agent, RELEASE);
  if (mismatch) throw new Refusal(409, oneLine(mismatch));
}

export function addEnrolmentRoutes(app: Api, { tokens, enrolment, fleet, runs, cluster, clock }: Services): void {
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
        409: problem('Another key has the name, or the versions are too far apart'),
        503: problem("Kubernetes cannot be asked about a pod's token"),
        ...TOKEN_PROBLEMS,
      },
    }),
    async (c) => {
      const { name, csrPem, ...release } = c.req.valid('json');
      assertCompatible(release);
      const certificatePem = await enrolment.certify(name, csrPem, async () => {
        const authorization = c.req.header('authorization');
        const podToken = JWT.exec(authorization ?? '')?.[1];
        if (!cluster || !podToken) return tokens.verify(authorization, 'join', c.env.incoming.socket.remoteAddress);
        await cluster.checkPod(podToken, name);
        return { createdAtMs: clock.nowMs(), provesName: true };
      });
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
        409: problem('The versions are too far apart'),
        502: problem('Not reached'),
      },
    }),
    async (c) => {
      const { name, csrPem, port, ...rest } = c.req.valid('json');
      assertCompatible(rest);
      const host = rest.host ?? c.env.incoming.socket.remoteAddress?.replace(/^::ffff:/, '') ?? '';
      await enrolment.announce(name, csrPem, { host, port });
      return c.json({ host }, 200);
    },
  );

  app.openapi(
    createRoute({
      method: 'delete',
      path: '/v1/nodes/{name}',
      summary: "Revoke a node's key, and free its name for a reimaged node. Its failures stay",
      ...needs(tokens, 'admin'),
      request: { params: z.object({ name: z.string() }) },
      responses: {
        204: { description: 'Removed' },
        404: problem('No such node'),
        409: problem('It is in a run'),
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => {
      const { name } = c.req.valid('param');
      fleet.assertKnown(name);
      runs.assertAvailable([name]);
      enrolment.forget(name, clock.nowMs());
      return c.body(null, 204);
    },
  );
}
