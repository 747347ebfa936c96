import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { messageOf } from '../../../shared/errors.ts';
import { compressHostlist } from '../../../shared/hostlist.ts';
import { MAX_MAINTENANCE_MS, maintenanceSchema, repairSchema } from '../../../shared/operations.ts';
import { runSchema } from '../../../shared/verdict.ts';
import { afterRepair } from '../../engine/verdict/record.ts';
import { Refusal } from '../../refusal.ts';
import { type Api, json, jsonBody, needs, problem, type Services, TOKEN_PROBLEMS } from '../api.ts';
import { futureMoment, momentSchema, namesIn, nodesSchema, wordsSchema } from '../requests.ts';

const repairRequestSchema = z.strictObject({
  note: wordsSchema(2000),
  substitutions: repairSchema.shape.substitutions,
});

const maintenanceRequestSchema = z.strictObject({
  nodes: nodesSchema,
  until: momentSchema.nullable().describe('Null ends it now'),
  note: wordsSchema(2000).optional(),
});

export function addMaintenanceRoutes(app: Api, { fleet, runs, store, tokens, clock }: Services): void {
  const now = () => new Date(clock.nowMs()).toISOString();

  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/nodes/{name}/repaired',
      summary: "Record a repair, move the kernel log's mark, and start a retest",
      ...needs(tokens, 'operator'),
      request: { params: z.object({ name: z.string() }), body: jsonBody(repairRequestSchema) },
      responses: {
        202: json(z.object({ repair: repairSchema, run: runSchema }), 'The repair, and its retest'),
        400: problem('A malformed request'),
        404: problem('No such node'),
        409: problem('The node is in a run'),
        502: problem("The node's agent does not answer"),
        ...TOKEN_PROBLEMS,
      },
    }),
    async (c) => {
      const { name: node } = c.req.valid('param');
      fleet.assertKnown(node);
      runs.assertAvailable([node]);
      await fleet
        .agentOf(node)
        .markRepair()
        .catch((error: unknown) => {
          throw new Refusal(502, `the repair is not recorded, since the retest could not start: ${messageOf(error)}`);
        });
      runs.assertAvailable([node]);

      const repair = { node, ...c.req.valid('json'), by: c.get('actor'), at: now() };
      const record = afterRepair(fleet.recordOf(node));
      store.transaction(() => {
        store.operations.addRepair(repair);
        store.records.put(node, record);
      });
      fleet.setRecord(node, record);
      const run = runs.start({ nodes: [node], profile: null, plan: 'quick', retest: true });
      return c.json({ repair, run }, 202, { location: `/v1/runs/${run.id}` });
    },
  );

  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/maintenance',
      summary: 'Keep anything new from failing some nodes, until a time',
      ...needs(tokens, 'operator'),
      request: { body: jsonBody(maintenanceRequestSchema) },
      responses: {
        200: json(maintenanceSchema.extend({ hostlist: z.string() }), 'The window, and the nodes that it was set for'),
        400: problem('A malformed request'),
        422: problem('Unknown nodes, or an end that has passed or is over 90 days away'),
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => {
      const { nodes, until, note } = c.req.valid('json');
      const named = namesIn(nodes);
      fleet.assertJoined(named);
      const window = { until: until === null ? now() : futureMoment('the end of the maintenance', until, clock), note };
      if (Date.parse(window.until) > clock.nowMs() + MAX_MAINTENANCE_MS)
        throw new Refusal(422, 'maintenance lasts 90 days at most');
      const names = until === null ? named.filter((node) => fleet.decisions.maintenanceOf(node)) : named;
      fleet.decisions.putMaintenance(names, window);
      return c.json({ hostlist: compressHostlist(names), ...window }, 200);
    },
  );
}
