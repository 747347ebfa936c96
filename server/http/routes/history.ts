import { createRoute } from '@hono/zod-openapi';
import { historySchema } from '../../../shared/history.ts';
import { offendersIn } from '../../fleet/offenders.ts';
import { type Api, json, needs, type Services, TOKEN_PROBLEMS } from '../api.ts';

export function addHistoryRoutes(app: Api, { store, tokens }: Services): void {
  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/history',
      summary: 'Nodes and parts that have failed, the most often first',
      ...needs(tokens, 'read'),
      responses: { 200: json(historySchema, 'The offenders'), ...TOKEN_PROBLEMS },
    }),
    (c) => c.json(offendersIn(store.records.faults()), 200),
  );
}
