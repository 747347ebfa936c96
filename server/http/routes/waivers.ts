import { randomBytes } from 'node:crypto';
import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { isInForce, waiverSchema } from '../../../shared/operations.ts';
import { oneLine } from '../../../shared/text.ts';
import { CATALOGUE } from '../../engine/catalogue.ts';
import { waivableCodes } from '../../engine/verdict/waivers.ts';
import { Refusal } from '../../refusal.ts';
import { type Api, json, jsonBody, needs, problem, type Services, TOKEN_PROBLEMS } from '../api.ts';
import { futureMoment, momentSchema, namesIn, nodesSchema, wordsSchema } from '../requests.ts';

const requestSchema = z.strictObject({
  nodes: nodesSchema,
  codes: z.array(z.string().max(64)).min(1).max(100).describe('Finding codes, or whole checks'),
  part: z.string().min(1).max(200).optional(),
  author: wordsSchema(200),
  reason: wordsSchema(2000),
  expiresAt: momentSchema,
});

export function addWaiverRoutes(app: Api, { fleet, tokens, clock }: Services): void {
  const { decisions } = fleet;
  const now = () => new Date(clock.nowMs()).toISOString();

  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/waivers',
      summary: 'Excuse findings or checks on some nodes, until a time',
      ...needs(tokens, 'operator'),
      request: { body: jsonBody(requestSchema) },
      responses: {
        201: json(waiverSchema, 'The waiver'),
        400: problem('A malformed request'),
        422: problem('Unknown nodes or codes, or an expiry in the past'),
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => {
      const { nodes, expiresAt, ...terms } = c.req.valid('json');
      const names = namesIn(nodes);
      fleet.assertJoined(names);
      const known = waivableCodes(CATALOGUE);
      const unknown = terms.codes.find((code) => !known.has(code));
      if (unknown !== undefined)
        throw new Refusal(422, `"${oneLine(unknown)}" is neither a finding's code nor a check; see docs/checks.md`);
      const waiver = {
        id: `w-${randomBytes(4).toString('hex')}`,
        hostlist: compressHostlist(names),
        ...terms,
        createdBy: c.get('actor'),
        createdAt: now(),
        expiresAt: futureMoment('the expiry', expiresAt, clock),
      };
      decisions.putWaiver(waiver);
      return c.json(waiver, 201);
    },
  );

  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/waivers',
      summary: 'The waivers in force',
      ...needs(tokens, 'read'),
      request: {
        query: z.object({ all: z.enum(['true', 'false']).optional().describe('Expired and revoked ones too') }),
      },
      responses: {
        200: json(z.object({ waivers: z.array(waiverSchema) }), 'The oldest first'),
        400: problem('A malformed request'),
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => {
      const all = c.req.valid('query').all === 'true';
      return c.json({ waivers: decisions.waivers().filter((each) => all || isInForce(each, clock.nowMs())) }, 200);
    },
  );

  app.openapi(
    createRoute({
      method: 'delete',
      path: '/v1/waivers/{id}',
      summary: 'Revoke a waiver. It stays on record',
      ...needs(tokens, 'operator'),
      request: { params: z.object({ id: z.string() }) },
      responses: { 200: json(waiverSchema, 'The waiver'), 404: problem('No such waiver'), ...TOKEN_PROBLEMS },
    }),
    (c) => {
      const { id } = c.req.valid('param');
      const waiver = decisions.waivers().find((each) => each.id === id);
      if (!waiver) throw new Refusal(404, `there is no waiver ${oneLine(id, 80)}`);
      const revoked = { ...waiver, revokedAt: waiver.revokedAt ?? now() };
      decisions.putWaiver(revoked);
      return c.json(revoked, 200);
    },
  );
}
