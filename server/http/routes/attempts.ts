import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { expandHostlist } from '../../../shared/hostlist.ts';
import { type AttemptsQuery, answerOn, attemptSchema, factSchema } from '../../report/attempts.ts';
import { noSuchRun } from '../../report/load.ts';
import { type Api, addStreamedRoute, json, needs, problem, type Services, TOKEN_PROBLEMS } from '../api.ts';
import { BAD_QUERY, limitQuery, nextField } from '../requests.ts';
import { NO_SUCH_RUN, runParams } from './runs.ts';

/** Up to this many, a run's attempts are read more quickly than a thread is started. */
const MAX_INLINE_NODES = 16;
const MAX_INLINE_ATTEMPTS = 1000;

export function addAttemptRoutes(app: Api, { store, tokens, reporter }: Services): void {
  const index = store.acceptance.runs;

  async function answer(query: AttemptsQuery): Promise<Response> {
    const run = index.get(query.id);
    if (!run) throw noSuchRun(query.id);
    const isSmall =
      expandHostlist(run.hostlist).length <= MAX_INLINE_NODES && index.attemptCount(run.id) <= MAX_INLINE_ATTEMPTS;
    return isSmall ? Response.json(answerOn(store, query)) : reporter.responseOf(query);
  }

  addStreamedRoute(
    app,
    createRoute({
      method: 'get',
      path: '/v1/runs/{id}/attempts',
      summary: "A run's attempts, with their figures",
      ...needs(tokens, 'read'),
      request: {
        params: runParams,
        query: z.object({
          node: z.string().optional(),
          stage: z.string().optional(),
          rail: z.coerce.number().int().min(0).optional(),
          limit: limitQuery.optional(),
          after: z
            .string()
            .regex(/^\d{1,9}\.\d{1,9}$/, "give an attempt's id, such as 2.35")
            .optional(),
        }),
      },
      responses: {
        200: json(z.object({ attempts: z.array(attemptSchema), next: nextField }), 'In order'),
        ...BAD_QUERY,
        ...NO_SUCH_RUN,
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => answer({ kind: 'attempts', ...c.req.valid('param'), ...c.req.valid('query') }),
  );

  addStreamedRoute(
    app,
    createRoute({
      method: 'get',
      path: '/v1/runs/{id}/attempts/{attempt}',
      summary: 'One attempt, with its facts and raw output',
      ...needs(tokens, 'read'),
      request: { params: runParams.extend({ attempt: z.string() }) },
      responses: {
        200: json(attemptSchema.extend({ task: z.unknown(), facts: z.array(factSchema) }), 'The attempt'),
        404: problem('No such run or attempt'),
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => answer({ kind: 'attempt', ...c.req.valid('param') }),
  );
}
