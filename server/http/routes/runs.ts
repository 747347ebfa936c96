import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { expandHostlist, MAX_HOSTS, NODE_NAME, NODE_NAME_RULE } from '../../../shared/hostlist.ts';
import { planSchema, runSchema } from '../../../shared/verdict.ts';
import { objectSource } from '../../../shared/yaml-file.ts';
import { builtInProfile, resolveProfile } from '../../profiles/resolve.ts';
import { type Api, json, jsonBody, needs, problem, type Services, TOKEN_PROBLEMS } from '../api.ts';

const RECENT_RUNS = 100;

export const nodesSchema = z
  .union(
    [z.string(), z.array(z.string().regex(NODE_NAME, NODE_NAME_RULE)).min(1).max(MAX_HOSTS)],
    'give a hostlist or an array of names',
  )
  .describe('A Slurm hostlist, or names');

export const namesIn = (nodes: string | string[]): string[] =>
  typeof nodes === 'string' ? expandHostlist(nodes) : nodes;

const runRequestSchema = z.strictObject({
  nodes: nodesSchema,
  profile: z
    .union([z.string(), z.record(z.string(), z.unknown())], "give a built-in profile's name or a profile object")
    .nullish()
    .describe("A built-in profile's name, or a profile. By default it is chosen for each node"),
  plan: planSchema.default('standard'),
});

export const runParams = z.object({ id: z.string() });
export const NO_SUCH_RUN = { 404: problem('No such run') };

export function addRunRoutes(app: Api, { runs, tokens, store }: Services): void {
  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/runs',
      summary: 'Start a run',
      ...needs(tokens, 'operator'),
      request: {
        headers: z.object({ 'idempotency-key': z.string().min(1).max(255).optional() }),
        body: jsonBody(runRequestSchema),
      },
      responses: {
        202: json(runSchema, 'The run; with a known Idempotency-Key, the one that it started'),
        400: problem('A malformed request'),
        409: problem('Some of the nodes are in another run'),
        422: problem('Unknown nodes, a bad hostlist or a bad profile'),
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => {
      const { nodes, profile, plan } = c.req.valid('json');
      const request = {
        nodes: namesIn(nodes),
        profile:
          typeof profile === 'string'
            ? builtInProfile(profile)
            : profile
              ? resolveProfile(objectSource(profile, 'profile'))
              : null,
        plan,
      };
      const run = runs.start(request, c.req.valid('header')['idempotency-key']);
      return c.json(run, 202, { location: `/v1/runs/${run.id}` });
    },
  );

  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/runs',
      summary: `The last ${RECENT_RUNS} runs`,
      ...needs(tokens, 'read'),
      responses: {
        200: json(z.object({ runs: z.array(runSchema.omit({ nodes: true, fabric: true })) }), 'The newest first'),
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => c.json({ runs: store.runs.recent(RECENT_RUNS) }, 200),
  );

  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/runs/{id}',
      summary: "A run's progress, or its result",
      ...needs(tokens, 'read'),
      request: { params: runParams },
      responses: { 200: json(runSchema, 'The run'), ...NO_SUCH_RUN, ...TOKEN_PROBLEMS },
    }),
    (c) => c.json(runs.get(c.req.valid('param').id), 200),
  );

  app.openapi(
    createRoute({
      method: 'post',
      path: '/v1/runs/{id}/cancel',
      summary: 'Cancel a run. Faults that it has already confirmed stand',
      ...needs(tokens, 'operator'),
      request: { params: runParams },
      responses: { 200: json(runSchema, 'The run, once its nodes are free'), ...NO_SUCH_RUN, ...TOKEN_PROBLEMS },
    }),
    async (c) => c.json(await runs.cancel(c.req.valid('param').id), 200),
  );
}
