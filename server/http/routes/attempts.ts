import { createRoute } from '@hono/zod-openapi';
import { z } from 'zod';
import { COLLECTIVES } from '../../../shared/collectives.ts';
import { rawTextOf } from '../../../shared/facts/envelope.ts';
import { type Attempt, attemptId } from '../../judge/evidence.ts';
import { measureAttempt } from '../../judge/measure-attempt.ts';
import { isNcclAttempt, measure } from '../../judge/nccl/measurement.ts';
import { Refusal } from '../../refusal.ts';
import { type Api, json, needs, problem, type Services, TOKEN_PROBLEMS } from '../api.ts';
import { NO_SUCH_RUN, runParams } from './runs.ts';

const figureSchema = z.object({
  collective: z.enum(COLLECTIVES),
  sizeBytes: z.int(),
  timeUs: z.number(),
  algbwGBps: z.number(),
  busbwGBps: z.number(),
  p50Us: z.number(),
  p99Us: z.number(),
});

const attemptSchema = z
  .object({
    id: z.string().describe('ROUND.TASK, as findings name it'),
    stage: z.string(),
    kind: z.string().describe('probe, gpu, dcgm, loopback, nccl, ip, rdma, cross-rail or incast'),
    nodes: z.array(z.string()),
    rail: z.int().optional(),
    startedAt: z.iso.datetime(),
    durationMs: z.number(),
    result: z.enum(['finished', 'wrong-data', 'hang', 'error', 'interrupted']),
    detail: z.string().optional(),
    values: z
      .array(z.object({ figure: z.string(), label: z.string(), value: z.number(), unit: z.string() }))
      .describe('What was judged'),
    figures: z.array(figureSchema).describe("NCCL's, at every size"),
  })
  .meta({ id: 'Attempt' });

const factSchema = z.object({
  node: z.string(),
  kind: z.string(),
  version: z.int(),
  value: z.unknown().optional(),
  error: z.unknown().optional(),
  raw: z.string().describe('All that the tools printed'),
});

function summaryOf(attempt: Attempt): z.infer<typeof attemptSchema> {
  const { stage, results, startedAtMs, endedAtMs, task } = attempt;
  const nccl = isNcclAttempt(attempt) ? measure(attempt) : null;
  const measurement = measureAttempt(attempt);
  const [hitch] = measurement?.hitches ?? [];
  const interruption = hitch
    ? `${hitch.node}: ${hitch.message}`
    : results.find((each) => each.interruption)?.interruption?.message;
  return {
    id: attemptId(attempt),
    stage,
    kind: task.kind,
    nodes: results.map(({ node }) => node),
    rail: 'rail' in task ? task.rail : undefined,
    startedAt: new Date(startedAtMs).toISOString(),
    durationMs: endedAtMs - startedAtMs,
    result: interruption ? 'interrupted' : (measurement?.trouble?.symptom ?? 'finished'),
    detail: interruption ?? measurement?.trouble?.detail,
    values: measurement?.values ?? [],
    figures: nccl?.figures ?? [],
  };
}

export function addAttemptRoutes(app: Api, { store, runs, tokens }: Services): void {
  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/runs/{id}/attempts',
      summary: 'Every attempt of a run, with its figures',
      ...needs(tokens, 'read'),
      request: { params: runParams },
      responses: {
        200: json(z.object({ attempts: z.array(attemptSchema) }), 'In order'),
        ...NO_SUCH_RUN,
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => c.json({ attempts: store.evidence.attemptsOf(runs.get(c.req.valid('param').id).id).map(summaryOf) }, 200),
  );

  app.openapi(
    createRoute({
      method: 'get',
      path: '/v1/runs/{id}/attempts/{attempt}',
      summary: 'One attempt, with its facts and raw output',
      ...needs(tokens, 'read'),
      request: { params: runParams.extend({ attempt: z.string() }) },
      responses: {
        200: json(attemptSchema.extend({ task: z.unknown(), facts: z.array(factSchema) }), 'The attempt'),
        404: problem('No such run or attempt'),
        ...TOKEN_PROBLEMS,
      },
    }),
    (c) => {
      const { id, attempt } = c.req.valid('param');
      const [, round, index] = /^(\d{1,9})\.(\d{1,9})$/.exec(attempt) ?? [];
      const found = round && store.evidence.attempt(id, Number(round), Number(index));
      if (!found) throw new Refusal(404, `run ${id} has no attempt ${attempt}`);
      const facts = found.envelopes.map((envelope) => {
        const { node, kind, version } = envelope;
        const body: { value?: unknown; error?: unknown } = JSON.parse(envelope.json);
        return { node, kind, version, value: body.value, error: body.error, raw: rawTextOf(envelope) };
      });
      return c.json({ ...summaryOf(found.attempt), task: found.attempt.task, facts }, 200);
    },
  );
}
