import { createRoute } from '@hono/zod-openapi';
import { Gauge, Registry } from 'prom-client';
import { z } from 'zod';
import { STATUSES } from '../../../shared/verdict.ts';
import { VERSION } from '../../../shared/version.ts';
import { type Api, json, needs, type Services, TOKEN_PROBLEMS, text } from '../api.ts';

export function addServiceRoutes(app: Api, services: Services): void {
  const { tokens } = services;
  const registry = createMetrics(services);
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
      path: '/metrics',
      summary: 'Metrics for Prometheus',
      ...needs(tokens, 'read'),
      responses: { 200: text("Prometheus's text format"), ...TOKEN_PROBLEMS },
    }),
    async (c) => c.text(await registry.metrics(), 200, { 'content-type': registry.contentType }),
  );

  app.openapi(
    createRoute({
      method: 'get',
      path: '/openapi.json',
      summary: 'This API, generated from its code',
      ...needs(tokens, 'read'),
      responses: { 200: json(z.object({ openapi: z.string() }), 'OpenAPI 3.1'), ...TOKEN_PROBLEMS },
    }),
    (c) => c.json(app.getOpenAPI31Document({ openapi: '3.1.0', info: { title: 'gpugate', version: VERSION } }), 200),
  );
}

function createMetrics({ fleet, runs, store }: Services): Registry {
  const registry = new Registry();
  if (store.simulated) registry.setDefaultLabels({ simulated: 'true' });
  const registers = [registry];
  const verdicts = () => fleet.names().map((name) => fleet.verdictOf(name));

  new Gauge({
    name: 'gpugate_nodes',
    help: 'Nodes by status.',
    labelNames: ['status'],
    registers,
    collect() {
      const all = verdicts();
      for (const status of STATUSES) this.set({ status }, all.filter((node) => node.status === status).length);
    },
  });
  new Gauge({
    name: 'gpugate_node_accepted',
    help: 'Whether the node is accepted.',
    labelNames: ['node'],
    registers,
    collect() {
      this.reset();
      for (const { name, accepted } of verdicts()) this.set({ node: name }, Number(accepted));
    },
  });
  new Gauge({
    name: 'gpugate_runs_active',
    help: 'Runs in progress.',
    registers,
    collect() {
      this.set(runs.activeCount());
    },
  });
  return registry;
}
