import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { pageOf } from '../../../shared/collections.ts';
import { DELIVERY_NAME, deliverySchema, deliverySummarySchema } from '../../../shared/delivery.ts';
import { runOptionsSchema } from '../../../shared/run-options.ts';
import { oneLine } from '../../../shared/text.ts';
import { planSchema, runSchema } from '../../../shared/verdict.ts';
import type { TermsChange } from '../../deliveries/terms.ts';
import { Refusal } from '../../refusal.ts';
import { type Api, addStreamedRoute, json, jsonBody, needs, problem, type Services, TOKEN_PROBLEMS } from '../api.ts';
import {
  BAD_QUERY,
  limitQuery,
  namesIn,
  nextField,
  nodesSchema,
  profileIn,
  profileRequestSchema,
  wordsSchema,
} from '../requests.ts';
import { REPORT_RESPONSE, reportQuerySchema } from './reports.ts';

const termsRequestSchema = z.strictObject({
  description: z.string().max(1000).optional().describe('Such as the vendor and the order'),
  nodes: nodesSchema.optional(),
  vendorCsv: z.string().optional().describe("In place of `nodes`: the text of the vendor's CSV, with serials"),
  profile: profileRequestSchema
    .optional()
    .describe('By default, the one that most of its nodes were last tested under'),
  agreeProvisional: z
    .boolean()
    .optional()
    .describe("Take the profile's provisional and inferred limits as agreed, at their present values"),
  plan: planSchema.optional(),
  durationSeconds: runOptionsSchema.shape.durationSeconds,
  pairs: runOptionsSchema.shape.pairs,
  minAccepted: z.int().min(1).nullish().describe('How many nodes must pass; by default all'),
  minAllNodesGBps: z
    .number()
    .positive()
    .nullish()
    .describe('The floor of the all-reduce bus bandwidth of all nodes together'),
});

const changeIn = ({ nodes, profile, ...rest }: z.infer<typeof termsRequestSchema>): TermsChange => ({
  ...rest,
  nodes: nodes === undefined ? undefined : namesIn(nodes),
  profile: profile === undefined ? undefined : profileIn(profile),
});

const deliveryRunSchema = z.strictObject({
  nodes: nodesSchema.optional(),
  plan: planSchema.optional(),
  ...runOptionsSchema.pick({ engine: true, pairs: true }).shape,
});

const signingSchema = z.strictObject({
  by: wordsSchema(200).optional(),
  note: z.string().max(2000).optional(),
  revision: z.string().optional().describe('The one that the signer read. At any other, nothing is signed'),
});

const params = z.object({ name: z.string() });
const PROBLEMS = { 404: problem('No such delivery'), ...TOKEN_PROBLEMS };
const BAD_TERMS = { ...BAD_QUERY, 422: problem('A bad hostlist, list or profile, or terms that cannot be met') };
const SIGNED = { 409: problem('It has been signed') };

export function addDeliveryRoutes(app: Api, { tokens, deliveries, documents }: Services): void {
  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/deliveries',
      summary: 'Record the terms of a delivery',
      ...needs(tokens, 'operator'),
      request: {
        body: jsonBody(
          termsRequestSchema.extend({
            name: z.string().regex(DELIVERY_NAME, 'a name has up to 63 letters, digits, dots, dashes and underscores'),
          }),
        ),
      },
      responses: {
        201: json(deliverySchema, 'The delivery'),
        409: problem('The name is taken'),
        ...BAD_TERMS,
        ...TOKEN_PROBLEMS,
      },
    }),
    async (c) => {
      const { name, ...terms } = c.req.valid('json');
      return c.json(await deliveries.create(name, changeIn(terms), c.get('actor')), 201, {
        location: `/v1/deliveries/${name}`,
      });
    },
  );

  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/deliveries',
      summary: 'Deliveries, without their status',
      ...needs(tokens, 'read'),
      request: {
        query: z.object({
          signed: z.enum(['true', 'false']).optional(),
          limit: limitQuery.optional(),
          after: z.string().optional(),
        }),
      },
      responses: {
        200: json(z.object({ deliveries: z.array(deliverySummarySchema), next: nextField }), 'The newest first'),
        ...BAD_QUERY,
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => {
      const { signed, limit = Infinity, after } = c.req.valid('query');
      const all = deliveries.list();
      const at = all.findIndex(({ name }) => name === after);
      if (after !== undefined && at < 0) throw new Refusal(400, `after: there is no delivery ${oneLine(after, 80)}`);
      const matching = all
        .slice(at + 1)
        .filter(({ signedAt }) => signed === undefined || signed === String(signedAt !== null));
      const { items, next } = pageOf(matching, limit, ({ name }) => name);
      return c.json({ deliveries: items, next }, 200);
    },
  );

  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/deliveries/{name}',
      summary: 'Whether a delivery meets its terms, and what is left to do',
      ...needs(tokens, 'read'),
      request: { params },
      responses: { 200: json(deliverySchema, 'As it stands, or as it was signed'), ...PROBLEMS },
    }),
    async (c) => c.json(await deliveries.get(c.req.valid('param').name), 200),
  );

  app.openapi(
    createRoute({
      method: 'patch',
      path: '/v1/deliveries/{name}',
      summary: 'Amend its terms. What is left out stays as it is',
      ...needs(tokens, 'operator'),
      request: { params, body: jsonBody(termsRequestSchema) },
      responses: { 200: json(deliverySchema, 'The delivery'), ...BAD_TERMS, ...SIGNED, ...PROBLEMS },
    }),
    async (c) =>
      c.json(await deliveries.amend(c.req.valid('param').name, changeIn(c.req.valid('json')), c.get('actor')), 200),
  );

  app.openapi(
    createRoute({
      method: 'delete',
      path: '/v1/deliveries/{name}',
      summary: 'Give up a delivery that is not signed. Its runs stay',
      ...needs(tokens, 'admin'),
      request: { params },
      responses: { 204: { description: 'Removed' }, ...SIGNED, ...PROBLEMS },
    }),
    (c) => {
      deliveries.remove(c.req.valid('param').name);
      return c.body(null, 204);
    },
  );

  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/deliveries/{name}/runs',
      summary: 'Start a run under its terms; by default, of all its nodes that have joined',
      ...needs(tokens, 'operator'),
      request: {
        params,
        headers: z.object({ 'idempotency-key': z.string().min(1).max(255).optional() }),
        body: { ...jsonBody(deliveryRunSchema), required: false },
      },
      responses: {
        202: json(runSchema, 'The run'),
        ...BAD_QUERY,
        409: problem('It has been signed, none of its nodes has joined, or some are in another run'),
        422: problem('Nodes that have not joined, or are not part of it'),
        ...PROBLEMS,
      },
    }),
    (c) => {
      const { nodes, ...options } = c.req.valid('json');
      const asked = { nodes: nodes === undefined ? undefined : namesIn(nodes), ...options };
      const run = deliveries.startRun(c.req.valid('param').name, asked, c.req.valid('header')['idempotency-key']);
      return c.json(run, 202, { location: `/v1/runs/${run.id}` });
    },
  );

  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/deliveries/{name}/sign',
      summary: 'Accept it for good, and freeze its evidence',
      ...needs(tokens, 'admin'),
      request: {
        params,
        body: { ...jsonBody(signingSchema), required: false },
      },
      responses: {
        200: json(deliverySchema, 'The signed delivery'),
        ...BAD_QUERY,
        409: problem('A condition is not met, it is at another revision, or it has been signed'),
        ...PROBLEMS,
      },
    }),
    async (c) => c.json(await deliveries.sign(c.req.valid('param').name, c.req.valid('json'), c.get('actor')), 200),
  );

  addStreamedRoute(
    app,
    createRoute({
      method: 'get',
      path: '/v1/deliveries/{name}/report',
      summary: "A delivery's report, or its signed bundle of evidence",
      ...needs(tokens, 'read'),
      request: { params, query: reportQuerySchema },
      responses: { 200: REPORT_RESPONSE, ...BAD_QUERY, ...PROBLEMS },
    }),
    (c) => documents.ofDelivery(c.req.valid('param').name, c.req.valid('query')),
  );
}
