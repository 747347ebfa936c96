import { STATUS_CODES } from 'node:http';
import { OpenAPIHono } from '@hono/zod-openapi';
import type { MiddlewareHandler } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { InputError } from '../../shared/errors.ts';
import { objectSource, problemsOf } from '../../shared/yaml-file.ts';
import { Refusal } from '../refusal.ts';
import { isStorageFailure } from '../store/store.ts';
import type { Api, Services } from './api.ts';
import { auditChanges } from './audit.ts';
import { limitBodies } from './body-limit.ts';
import { addAttemptRoutes } from './routes/attempts.ts';
import { addChangeRoutes } from './routes/changes.ts';
import { addDeliveryRoutes } from './routes/deliveries.ts';
import { addDiagnosisRoutes } from './routes/diagnoses.ts';
import { addDoctorRoutes } from './routes/doctor.ts';
import { addEnrolmentRoutes } from './routes/enrolment.ts';
import { addEventRoutes } from './routes/events.ts';
import { addHistoryRoutes } from './routes/history.ts';
import { addListRoutes } from './routes/lists.ts';
import { addMaintenanceRoutes } from './routes/maintenance.ts';
import { addNodeRoutes } from './routes/nodes.ts';
import { addProfileRoutes } from './routes/profiles.ts';
import { addQuarantineRoutes } from './routes/quarantine.ts';
import { addReportRoutes } from './routes/reports.ts';
import { addRunRoutes } from './routes/runs.ts';
import { addServiceRoutes } from './routes/service.ts';
import { addTokenRoutes } from './routes/tokens.ts';
import { addTopologyRoutes } from './routes/topology.ts';
import { addTuningRoutes } from './routes/tunings.ts';
import { addWaiverRoutes } from './routes/waivers.ts';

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

/** For a body of no stated length, bodyLimit copies the request, which the adapter's own light one does not allow. */
const withOwnRequest: MiddlewareHandler = (c, next) => {
  const { url, method, headers } = c.req.raw;
  if (!headers.has('content-length'))
    c.req.raw = new Request(url, { method, headers, body: c.req.raw.body, duplex: 'half' });
  return next();
};

/** `mounts` add what is served beside the REST API. */
export function createApp(services: Services, mounts: ((app: Api, services: Services) => void)[]): Api {
  const app: Api = new OpenAPIHono({
    defaultHook(result) {
      if (!result.success)
        throw new Refusal(400, objectSource(null, 'bad request').refuse(problemsOf(result.error)).message);
    },
  });
  app.on(['POST', 'PUT', 'PATCH', 'DELETE'], '*', withOwnRequest, limitBodies(services.tokens));
  app.use('/v1/*', auditChanges(services));
  for (const add of [
    addListRoutes,
    addNodeRoutes,
    addWaiverRoutes,
    addMaintenanceRoutes,
    addQuarantineRoutes,
    addDiagnosisRoutes,
    addTopologyRoutes,
    addHistoryRoutes,
    addChangeRoutes,
    addRunRoutes,
    addAttemptRoutes,
    addEventRoutes,
    addReportRoutes,
    addDeliveryRoutes,
    addProfileRoutes,
    addTokenRoutes,
    addTuningRoutes,
    addDoctorRoutes,
    addEnrolmentRoutes,
    addServiceRoutes,
    ...mounts,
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
    if (isStorageFailure(error))
      return problemResponse(507, `the server cannot write its database: ${error.message}; nothing was changed`);
    return problemResponse(500, "internal error; the server's log has the cause");
  });
  return app;
}
