import { createRoute } from '@hono/zod-openapi';
import type { z } from 'zod';
import { groupBy, groupsOf, unique } from '../../../shared/collections.ts';
import { historySchema } from '../../../shared/reports.ts';
import type { JournalEntry } from '../../store/journal.ts';
import type { FaultRow } from '../../store/records.ts';
import { type Api, json, needs, type Services, TOKEN_PROBLEMS } from '../api.ts';

export function addHistoryRoutes(app: Api, { store, tokens }: Services): void {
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
