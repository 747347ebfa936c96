import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { changeSchema, notifyTestSchema } from '../../../shared/changes.ts';
import { groupBy, groupsOf, pageOf, unique } from '../../../shared/collections.ts';
import { historySchema } from '../../../shared/reports.ts';
import { trendSchema, trendsIn } from '../../engine/verdict/trends.ts';
import type { JournalEntry } from '../../store/journal.ts';
import type { FaultRow } from '../../store/records.ts';
import { type Api, json, needs, problem, type Services, TOKEN_PROBLEMS } from '../api.ts';
import { BAD_QUERY, limitQuery, nextField } from '../requests.ts';

export function addHistoryRoutes(app: Api, { store, fleet, notifier, tokens }: Services): void {
  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/history',
      summary: 'Nodes and parts that have failed or been suspected, the most often first',
      ...needs(tokens, 'read'),
      responses: { 200: json(historySchema, 'The offenders'), ...TOKEN_PROBLEMS },
    }),
    (c) => c.json({ ...offendersIn(store.records.faults()), suspects: suspectsIn(store.journal.suspicions()) }, 200),
  );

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

  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/nodes/{name}/trends',
      summary: "Each part's figures in the node's last runs, since its hardware, drivers or profile last changed",
      ...needs(tokens, 'read'),
      request: { params: z.object({ name: z.string() }) },
      responses: {
        200: json(z.object({ trends: z.array(trendSchema) }), 'One for each measure and part'),
        404: problem('No such node'),
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => {
      const { name } = c.req.valid('param');
      fleet.assertKnown(name);
      return c.json({ trends: trendsIn(store.trends.of(name)) }, 200);
    },
  );
}

const suspectsIn = (suspicions: readonly JournalEntry[]) =>
  groupsOf(suspicions.toReversed(), ({ node }) => node)
    .map((own) => ({
      name: own[0].node,
      times: own.length,
      lastAt: new Date(own[0].atMs).toISOString(),
      lastWhy: own[0].text,
    }))
    .sort((a, b) => b.times - a.times);

/** A part is followed by its serial, so one that is moved to another node keeps its record. */
function offendersIn(faults: readonly FaultRow[]): Omit<z.infer<typeof historySchema>, 'suspects'> {
  const summed = (own: FaultRow[]) => ({
    failures: unique(own.map(({ atMs }) => atMs)).length,
    codes: unique(own.map(({ code }) => code)),
    lastAt: new Date(own.at(-1)?.atMs ?? 0).toISOString(),
  });
  const worstFirst = (a: { failures: number }, b: { failures: number }) => b.failures - a.failures;
  const bySerial = groupBy(
    faults.filter(({ serial }) => serial),
    ({ serial }) => serial,
  );
  return {
    nodes: [...groupBy(faults, ({ node }) => node)].map(([name, own]) => ({ name, ...summed(own) })).sort(worstFirst),
    parts: [...bySerial]
      .map(([serial, own]) => ({ serial, nodes: unique(own.map(({ node }) => node)), ...summed(own) }))
      .sort(worstFirst),
  };
}
