import type { RouteConfig, RouteHandler } from '@hono/zod-openapi';
import type { Api } from './api.ts';

/** For a route whose body is made on another thread, so that the compiler cannot hold it to its schema. Tests do. */
export function addStreamedRoute<R extends RouteConfig>(
  app: Api,
  route: R,
  handler: (c: Parameters<RouteHandler<R>>[0]) => Response | Promise<Response>,
): void {
  app.openapi(route as RouteConfig, handler as never);
}
