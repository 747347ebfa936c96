import { z } from 'zod';
import type { RestClient } from '../../shared/rest-client.ts';

const attemptSchema = z.object({
  id: z.string(),
  kind: z.string(),
  nodes: z.array(z.string()),
  durationMs: z.number(),
  result: z.string(),
  detail: z.string().optional(),
  values: z.array(z.object({ figure: z.string(), value: z.number(), unit: z.string() })),
});

/** Fetches and prints a run's attempts of one kind. */
export async function attemptsOf(call: RestClient, runId: string, kind: string) {
  const all = await call('GET', `/v1/runs/${runId}/attempts`, z.object({ attempts: z.array(attemptSchema) }));
  const attempts = all.attempts.filter((attempt) => attempt.kind === kind);
  for (const { id, nodes, durationMs, result, detail, values } of attempts) {
    const figures = values.map(({ figure, value, unit }) => `${figure} ${Number(value.toPrecision(3))} ${unit}`);
    console.log(`    ${id} ${nodes} ${result} in ${(durationMs / 1000).toFixed(1)} s: ${detail ?? figures.join(', ')}`);
  }
  return attempts;
}
