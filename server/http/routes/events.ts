import { createRoute } from '@hono/zod-openapi';
import { streamSSE } from 'hono/streaming';
import { z } from 'zod';
import { mayUse } from '../../auth/tokens.ts';
import { type Api, addStreamedRoute, needs, type Services, TOKEN_PROBLEMS } from '../api.ts';
import { NO_SUCH_RUN, runParams } from './runs.ts';

const POLL_MS = 250;
/** Proxies close a connection that stays silent. */
const POLLS_PER_KEEP_ALIVE = 60;

export function addEventRoutes(app: Api, { runs, tokens, onClose }: Services): void {
  let closed = false;
  onClose(() => {
    closed = true;
  });

  addStreamedRoute(
    app,
    createRoute({
      method: 'get',
      path: '/v1/runs/{id}/events',
      summary: "A run's progress, as server-sent events",
      ...needs(tokens, 'read'),
      request: { params: runParams },
      responses: {
        200: {
          description: "`progress` events hold the Run's `progress`. The last event is `end`, and holds the Run",
          content: { 'text/event-stream': { schema: z.string() } },
        },
        ...NO_SUCH_RUN,
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => {
      const { id } = c.req.valid('param');
      let run = runs.get(id);
      c.header('x-accel-buffering', 'no');
      return streamSSE(c, async (stream) => {
        let sent: string | undefined;
        for (let polls = 0; run.state === 'running'; polls++) {
          const data = run.progress && JSON.stringify(run.progress);
          if (data && data !== sent) await stream.writeSSE({ event: 'progress', data });
          else if (polls % POLLS_PER_KEEP_ALIVE === 0) await stream.write(':\n\n');
          sent = data;
          await stream.sleep(POLL_MS);
          if (closed || stream.aborted || !mayUse(tokens, c.req.header('authorization'))) return;
          run = runs.get(id);
        }
        await stream.writeSSE({ event: 'end', data: JSON.stringify(run) });
      });
    },
  );
}
