import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { naturalOrder, pageOf } from '../../../shared/collections.ts';
import { wrongPartsSchema } from '../../../shared/delivery.ts';
import { auditRecordSchema } from '../../../shared/reports.ts';
import { oneLine } from '../../../shared/text.ts';
import { nodeSchema, runSchema } from '../../../shared/verdict.ts';
import { Refusal } from '../../refusal.ts';
import { type Api, json, needs, problem, type Services, TOKEN_PROBLEMS } from '../api.ts';
import { BAD_QUERY, limitQuery, nextField, nodeFilterOf, nodeFilterSchema } from '../requests.ts';

const RECENT = 100;

export function addListRoutes(app: Api, { fleet, store, documents, tokens }: Services): void {
  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/nodes',
      summary: "Nodes' verdicts; by default, every node's",
      ...needs(tokens, 'read'),
      request: {
        query: nodeFilterSchema.extend({
          limit: limitQuery.optional(),
          after: z.string().optional(),
          include: z.enum(['wrongParts']).optional().describe('Adds that field, which takes longer to work out'),
        }),
      },
      responses: {
        200: json(
          z.object({ nodes: z.array(nodeSchema), wrongParts: wrongPartsSchema.optional(), next: nextField }),
          'In name order',
        ),
        ...BAD_QUERY,
        422: problem('A bad hostlist'),
        ...TOKEN_PROBLEMS,
      },
    }),
    async (c) => {
      const { limit = Infinity, after, include, ...filter } = c.req.valid('query');
      const shortages = include && (await documents.shortagesByNode());
      const all = fleet.names();
      // n1 and n01 are equal in that order, so a name that is still listed is found by position.
      const at = after === undefined ? -1 : all.indexOf(after);
      const names =
        after === undefined || at >= 0 ? all.slice(at + 1) : all.filter((name) => naturalOrder(name, after) > 0);
      const matching = names.map((name) => fleet.verdictOf(name)).filter(nodeFilterOf(filter));
      const { items, next } = pageOf(matching, limit, ({ name }) => name);
      const wrongParts =
        shortages &&
        items.flatMap(({ name }) => shortages.get(name)?.map(({ message }) => ({ node: name, message })) ?? []);
      return c.json({ nodes: items, wrongParts, next }, 200);
    },
  );

  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/runs',
      summary: 'Runs, without their nodes',
      ...needs(tokens, 'read'),
      request: {
        query: z.object({
          state: runSchema.shape.state.optional(),
          node: z.string().optional(),
          limit: limitQuery.default(RECENT),
          after: z.string().optional(),
        }),
      },
      responses: {
        200: json(
          z.object({ runs: z.array(runSchema.omit({ nodes: true, fabric: true })), next: nextField }),
          'The newest first',
        ),
        ...BAD_QUERY,
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => {
      const { limit, ...filter } = c.req.valid('query');
      if (filter.after !== undefined && !store.acceptance.runs.get(filter.after))
        throw new Refusal(400, `after: there is no run ${oneLine(filter.after, 80)}`);
      const { items, next } = pageOf(
        store.acceptance.runs.list({ ...filter, limit: limit + 1 }),
        limit,
        ({ id }) => id,
      );
      return c.json({ runs: items, next }, 200);
    },
  );

  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/audit',
      summary: 'Who changed what, and when',
      ...needs(tokens, 'operator'),
      request: {
        query: z.object({
          match: z
            .string()
            .max(200)
            .optional()
            .describe('Text that the entry holds anywhere, or a node in its hostlist'),
          since: z.iso.datetime({ offset: true }).optional(),
          limit: limitQuery.default(RECENT),
          after: z.coerce.number().int().optional(),
        }),
      },
      responses: {
        200: json(z.object({ entries: z.array(auditRecordSchema), next: nextField }), 'The newest first'),
        ...BAD_QUERY,
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => {
      const { limit, since, ...filter } = c.req.valid('query');
      const entries = store.audit.list({ ...filter, sinceMs: since ? Date.parse(since) : undefined, limit: limit + 1 });
      const { items, next } = pageOf(entries, limit, ({ id }) => String(id));
      return c.json({ entries: items, next }, 200);
    },
  );
}
