import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { changeSchema, notifyTestSchema } from '../../../shared/changes.ts';
import { pageOf } from '../../../shared/collections.ts';
import { type Api, json, needs, type Services, TOKEN_PROBLEMS } from '../api.ts';
import { BAD_QUERY, limitQuery, nextField } from '../requests.ts';

export function addChangeRoutes(app: Api, { store, notifier, tokens }: Services): void {
  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/changes',
      summary:
        "Changes of a node's status or gate, of the fabric's findings and of the cap, finished runs, and signed deliveries",
      ...needs(tokens, 'read'),
      request: {
        query: z.object({
          after: z.coerce.number().int().min(0).default(0).describe('The id of the last change that you have seen'),
          limit: limitQuery.default(100),
        }),
      },
      responses: {
        200: json(z.object({ changes: z.array(changeSchema), next: nextField }), 'The oldest first'),
        ...BAD_QUERY,
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => {
      const { after, limit } = c.req.valid('query');
      const { items, next } = pageOf(store.changes.after(after, limit + 1), limit, ({ id }) => String(id));
      return c.json({ changes: items, next }, 200);
    },
  );

  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/notify/test',
      summary: "Send a sample to each receiver in the server's config",
      ...needs(tokens, 'operator'),
      responses: { 200: json(notifyTestSchema, 'How each took it'), ...TOKEN_PROBLEMS },
    }),
    async (c) => c.json({ receivers: await notifier.test() }, 200),
  );
}
