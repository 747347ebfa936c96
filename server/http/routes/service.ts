import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { VERSION } from '../../../shared/version.ts';
import { type Api, json, needs, problem, type Services, TOKEN_PROBLEMS, text } from '../api.ts';
import { BAD_QUERY } from '../requests.ts';

/** Given before a route sees the body, and so by every route that takes one. */
const BODY_PROBLEMS = {
  ...BAD_QUERY,
  413: problem('The body is too large'),
  415: problem('The body is not sent as application/json'),
};

function documentOf(app: Api) {
  for (const each of app.openAPIRegistry.definitions)
    if (each.type === 'route' && each.route.request?.body)
      each.route.responses = { ...BODY_PROBLEMS, ...each.route.responses };
  return app.getOpenAPI31Document({ openapi: '3.1.0', info: { title: 'gpugate', version: VERSION } });
}

export function addServiceRoutes(app: Api, { tokens }: Services): void {
  app.openAPIRegistry.registerComponent('securitySchemes', 'bearer', { type: 'http', scheme: 'bearer' });

  app.openapi(
    createRoute({
      method: 'get',
      path: '/healthz',
      summary: 'Whether the server is up',
      responses: { 200: text('ok') },
    }),
    (c) => c.text('ok\n', 200),
  );

  app.openapi(
    createRoute({
      method: 'get',
      path: '/openapi.json',
      summary: 'This API, generated from its code',
      ...needs(tokens, 'read'),
      responses: { 200: json(z.looseObject({ openapi: z.string() }), 'OpenAPI 3.1'), ...TOKEN_PROBLEMS },
    }),
    (c) => c.json({ ...documentOf(app) }, 200),
  );
}
