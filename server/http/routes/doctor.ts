import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { unique } from '../../../shared/collections.ts';
import { diagnosisSchema, MAX_EXAMINED } from '../../../shared/doctor.ts';
import { createDoctorDialler } from '../../doctor/connection.ts';
import { examine } from '../../doctor/examine.ts';
import { Refusal } from '../../refusal.ts';
import { type Api, json, jsonBody, needs, problem, type Services, TOKEN_PROBLEMS } from '../api.ts';
import { namesIn, nodesSchema } from '../requests.ts';

export function addDoctorRoutes(app: Api, { tokens, fleet, authority, store, cluster, clock }: Services): void {
  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/doctor',
      summary: `What would spoil a run on up to ${MAX_EXAMINED} nodes, or leaves them unguarded`,
      ...needs(tokens, 'operator'),
      request: { body: jsonBody(z.strictObject({ nodes: nodesSchema })) },
      responses: {
        200: json(diagnosisSchema, 'Each trouble, with its fix'),
        400: problem('A malformed request'),
        422: problem('Unknown nodes, or too many'),
        ...TOKEN_PROBLEMS,
      },
    }),
    async (c) => {
      const nodes = unique(namesIn(c.req.valid('json').nodes));
      if (nodes.length > MAX_EXAMINED) throw new Refusal(422, `ask for at most ${MAX_EXAMINED} nodes at a time`);
      const dial = await createDoctorDialler(authority, store);
      fleet.assertJoined(nodes);
      return c.json({ ailments: await examine(nodes, { fleet, dial, cluster, clock }) }, 200);
    },
  );
}
