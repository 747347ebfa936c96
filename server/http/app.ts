import { STATUS_CODES } from 'node:http';
import { OpenAPIHono } from '@hono/zod-openapi';
import { bodyLimit } from 'hono/body-limit';
import { HTTPException } from 'hono/http-exception';
import { InputError } from '../../shared/errors.ts';
import { formatSize, MiB } from '../../shared/units.ts';
import { objectSource, problemsOf } from '../../shared/yaml-file.ts';
import { Refusal } from '../refusal.ts';
import type { Api, Services } from './api.ts';
import { addAccessRoutes } from './routes/access.ts';
import { addAttemptRoutes } from './routes/attempts.ts';
import { addListRoutes } from './routes/lists.ts';
import { addNodeRoutes } from './routes/nodes.ts';
import { addPlanningRoutes } from './routes/planning.ts';
import { addProfileRoutes } from './routes/profiles.ts';
import { addRunRoutes } from './routes/runs.ts';
import { addServiceRoutes } from './routes/service.ts';

const MAX_BODY_BYTES = 4 * MiB;

function problemResponse(status: number, detail: string): Response {
  const headers = {
    'content-type': 'application/problem+json',
    ...(status === 401 && { 'www-authenticate': 'Bearer' }),
  };
  return new Response(JSON.stringify({ type: 'about:blank', title: STATUS_CODES[status], status, detail }), {
    status,
    headers,
  });
}

export function createApp(services: Services): Api {
  const app: Api = new OpenAPIHono({
    defaultHook(result) {
      if (!result.success)
        throw new Refusal(400, objectSource(null, 'bad request').refuse(problemsOf(result.error)).message);
    },
  });
  app.post(
    '*',
    bodyLimit({
      maxSize: MAX_BODY_BYTES,
      onError: () => problemResponse(413, `the body is over ${formatSize(MAX_BODY_BYTES)}`),
    }),
  );
  for (const add of [
    addListRoutes,
    addNodeRoutes,
    addPlanningRoutes,
    addRunRoutes,
    addAttemptRoutes,
    addProfileRoutes,
    addAccessRoutes,
    addServiceRoutes,
  ])
    add(app, services);

  app.notFound((c) => problemResponse(404, `there is no route ${c.req.method} ${c.req.path}`));
  app.onError((error) => {
    if (error instanceof Refusal) return problemResponse(error.status, error.message);
    if (error instanceof InputError) return problemResponse(422, error.message);
    if (error instanceof HTTPException) {
      return problemResponse(
        error.status,
        error.status === 415 ? 'send the body as Content-Type: application/json' : error.message,
      );
    }
    services.log.error({ err: error }, 'a request failed');
    return problemResponse(500, "internal error; the server's log has the cause");
  });
  return app;
}
