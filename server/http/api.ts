import type { HttpBindings } from '@hono/node-server';
import type { OpenAPIHono, RouteConfig, RouteHandler } from '@hono/zod-openapi';
import type { MiddlewareHandler } from 'hono';
import { z } from 'zod';
import type { Clock } from '../../shared/clock.ts';
import type { Role } from '../../shared/enrolment.ts';
import type { Log } from '../../shared/log.ts';
import type { Authority } from '../auth/authority.ts';
import type { Tokens } from '../auth/tokens.ts';
import type { ServerConfig } from '../config.ts';
import type { Documents } from '../deliveries/documents.ts';
import type { Deliveries } from '../deliveries/service.ts';
import type { ChangeLog } from '../fleet/changes.ts';
import type { Enrolment } from '../fleet/enrolment.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Notifier } from '../notify/notifier.ts';
import type { Reporter } from '../report/reporter.ts';
import type { RunService } from '../runs/service.ts';
import type { Cluster } from '../schedulers/kubernetes/cluster.ts';
import type { Store } from '../store/store.ts';
import type { Tunings } from '../tune/service.ts';

// What the route files share.

export interface Services {
  store: Store;
  fleet: Fleet;
  changes: ChangeLog;
  notifier: Notifier;
  cluster?: Cluster;
  runs: RunService;
  tunings: Tunings;
  reporter: Reporter;
  deliveries: Deliveries;
  documents: Documents;
  tokens: Tokens;
  enrolment: Enrolment;
  authority: Authority;
  config: ServerConfig;
  clock: Clock;
  log: Log;
  /** For what must end before the store closes. */
  onClose(close: () => void): void;
}

export type Api = OpenAPIHono<{ Bindings: HttpBindings; Variables: { actor: string } }>;

const problemSchema = z
  .object({ type: z.string(), title: z.string(), status: z.int(), detail: z.string() })
  .meta({ id: 'Problem' });

export const json = <S extends z.ZodType>(schema: S, description: string) => ({
  description,
  content: { 'application/json': { schema } },
});

export const jsonBody = <S extends z.ZodType>(schema: S) => ({
  required: true,
  content: { 'application/json': { schema } },
});

export const text = (description: string) => ({ description, content: { 'text/plain': { schema: z.string() } } });

export const problem = (description: string) => ({
  description,
  content: { 'application/problem+json': { schema: problemSchema } },
});

export const TOKEN_PROBLEMS = {
  401: problem('No token, or a refused one'),
  403: problem("The token's role is too low"),
};

/** Spread into a route: both enforces the role and documents it. */
export function needs(tokens: Tokens, role: Role) {
  const middleware: MiddlewareHandler = (c, next) => {
    c.set('actor', tokens.authorise(c.req.header('authorization'), role, c.env?.incoming?.socket.remoteAddress));
    return next();
  };
  return { middleware, security: [{ bearer: [role] }] };
}

/** For a route whose body is made on another thread, so that the compiler cannot hold it to its schema. Tests do. */
export function addStreamedRoute<R extends RouteConfig>(
  app: Api,
  route: R,
  handler: (c: Parameters<RouteHandler<R>>[0]) => Response | Promise<Response>,
): void {
  app.openapi(route as RouteConfig, handler as never);
}
