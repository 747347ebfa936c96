import type { HttpBindings } from '@hono/node-server';
import { type Context, Hono } from 'hono';
import { valueAt } from '../../../shared/formats/json.ts';
import { FORMAT_FILES } from '../../../shared/reports.ts';
import type { ReportRequest } from '../../deliveries/documents.ts';
import type { Api, Services } from '../../http/api.ts';
import { reportQuerySchema } from '../../http/routes/reports.ts';
import { Refusal } from '../../refusal.ts';
import { withWaivers } from '../../report/load.ts';
import { Actions, requestFor } from './actions.tsx';
import { attemptView } from './attempt-page.tsx';
import { deliveriesView, deliveryView } from './delivery-pages.tsx';
import { fabricView } from './fabric-page.tsx';
import { fleetView } from './fleet-page.tsx';
import { LINKS, pageIn, problemView, signInView, type View } from './layout.tsx';
import { nodeView } from './node-page.tsx';
import { repairsCsv, repairsView } from './repairs-page.tsx';
import { createRunCharts } from './run-charts.ts';
import { runsView, runView } from './run-pages.tsx';
import { DASHBOARD_SCRIPT } from './script.ts';
import { createSessions } from './sessions.ts';
import { DASHBOARD_STYLE } from './style.ts';

const POLICY =
  "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const HEADERS = {
  'content-security-policy': POLICY,
  'cache-control': 'no-store',
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'same-origin',
};

/** Only a page of ours may follow a sign-in. */
const nextIn = (path: unknown): string => (typeof path === 'string' && /^\/ui([/?][!-~]*)?$/.test(path) ? path : '/ui');

export function addDashboard(app: Api, services: Services): void {
  const { store, fleet, runs, documents, clock } = services;
  const ui = new Hono<{ Bindings: HttpBindings }>();
  const sessions = createSessions(services);
  const chartsFor = createRunCharts(services);
  const show = (c: Context, view: View, status: 200 | Refusal['status'] = 200) =>
    c.html(pageIn(view, sessions.isOpen(c) ? { simulated: store.simulated } : null), status, HEADERS);

  function reportRequestIn(c: Context): ReportRequest {
    const request = reportQuerySchema.safeParse(c.req.query());
    if (!request.success) throw new Refusal(400, 'there is no report in that format, or of a node with that name');
    return request.data;
  }

  ui.get('/style.css', (c) => c.body(DASHBOARD_STYLE, 200, { 'content-type': 'text/css; charset=utf-8' }));
  ui.get('/script.js', (c) => c.body(DASHBOARD_SCRIPT, 200, { 'content-type': 'text/javascript; charset=utf-8' }));
  ui.get('/sign-in', (c) =>
    sessions.isOpen(c) ? c.redirect(nextIn(c.req.query('next'))) : show(c, signInView(nextIn(c.req.query('next')))),
  );

  ui.post('/sign-in', async (c) => {
    const form = new URLSearchParams(await c.req.text());
    const next = nextIn(form.get('next'));
    try {
      sessions.open(c, form.get('token')?.trim() ?? '', c.env.incoming.socket.remoteAddress);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return show(c, signInView(next, error.message), error.status);
    }
    return c.redirect(next, 303);
  });

  ui.post('/sign-out', (c) => {
    if (sessions.isOpen(c)) sessions.close(c);
    return c.redirect('/ui/sign-in', 303);
  });

  ui.use(async (c, next) => {
    if (sessions.isOpen(c)) return next();
    const { pathname, search } = new URL(c.req.url);
    return c.redirect(`/ui/sign-in?next=${encodeURIComponent(pathname + search)}`);
  });

  ui.get('/', async (c) => show(c, await fleetView(services, c.req.query())));
  ui.get('/fabric', (c) => show(c, fabricView(services)));
  ui.get('/repairs', async (c) => show(c, await repairsView(services)));
  ui.get('/repairs.csv', async (c) =>
    c.body(await repairsCsv(services), 200, {
      ...HEADERS,
      'content-type': FORMAT_FILES.csv.type,
      'content-disposition': 'attachment; filename="gpugate-repairs.csv"',
    }),
  );
  ui.get('/nodes/:name', async (c) => {
    const [name, operator] = [c.req.param('name'), sessions.operatorOf(c)];
    const actions = operator && Actions({ node: fleet.verdictOf(name), formKey: operator.formKey });
    return show(c, await nodeView(services, name, actions));
  });
  ui.get('/nodes/:name/report', (c) => documents.ofNode(c.req.param('name'), reportRequestIn(c).format));
  ui.post('/nodes/:name/actions', async (c) => {
    const [name, operator] = [c.req.param('name'), sessions.operatorOf(c)];
    const form = new URLSearchParams(await c.req.text());
    if (!operator) throw new Refusal(403, 'this needs a token with the operator role');
    if (form.get('key') !== operator.formKey)
      throw new Refusal(403, 'the form is not from this session: load its page again');
    const { method = 'POST', path, body } = requestFor(name, (field) => form.get(field)?.trim() ?? '', clock.nowMs());
    const headers = { authorization: operator.authorization, 'content-type': 'application/json' };
    const answer = await app.request(path, { method, headers, body: JSON.stringify(body) }, c.env);
    if (!answer.ok) return show(c, problemView(String(valueAt(await answer.json(), 'detail')), name), 422);
    return c.redirect(LINKS.node(name), 303);
  });
  ui.get('/runs', (c) => show(c, runsView(services, c.req.query('after'))));
  ui.get('/runs/:id', async (c) => {
    const run = withWaivers(runs.get(c.req.param('id')));
    return show(c, runView(services, run, await chartsFor(run)));
  });
  ui.get('/runs/:id/attempts/:attempt', (c) =>
    show(c, attemptView(services, c.req.param('id'), c.req.param('attempt'), c.req.query('node'))),
  );
  ui.get('/runs/:id/report', (c) => documents.ofRun(c.req.param('id'), reportRequestIn(c)));
  ui.get('/deliveries', async (c) => show(c, await deliveriesView(services)));
  ui.get('/deliveries/:name', async (c) => show(c, await deliveryView(services, c.req.param('name'))));
  ui.get('/deliveries/:name/report', (c) => documents.ofDelivery(c.req.param('name'), reportRequestIn(c)));
  ui.get('*', (c) => (c.req.path === '/ui/' ? c.redirect('/ui') : show(c, problemView('there is no such page'), 404)));

  ui.onError((error, c) => {
    if (error instanceof Refusal) return show(c, problemView(error.message), error.status);
    throw error;
  });

  app.get('/', (c) => c.redirect('/ui'));
  app.route('/ui', ui);
}
