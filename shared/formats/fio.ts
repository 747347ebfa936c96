import { z } from 'zod';
import { sum } from '../stats.ts';
import { tryParseJson } from './json.ts';

const directionSchema = z.object({
  io_bytes: z.number(),
  total_ios: z.number(),
  runtime: z.number(),
  clat_ns: z.object({ percentile: z.record(z.string(), z.number()).optional() }),
});
const reportSchema = z.object({
  jobs: z.array(z.object({ error: z.int(), read: directionSchema, write: directionSchema })).min(1),
});

export type FioReport = NonNullable<ReturnType<typeof parseFio>>;

/** The jobs of fio 3's JSON together, as its group reporting sums them. Warnings may come before the JSON. */
export function parseFio(stdout: string, direction: 'read' | 'write') {
  const { data } = reportSchema.safeParse(tryParseJson(stdout.slice(Math.max(0, stdout.search(/^\{/m)))));
  if (!data) return null;
  const jobs = data.jobs.map((job) => job[direction]);
  const p99s = jobs.flatMap(({ clat_ns }) => clat_ns.percentile?.['99.000000'] ?? []);
  return {
    errno: data.jobs.find(({ error }) => error !== 0)?.error ?? 0,
    bytes: sum(jobs.map(({ io_bytes }) => io_bytes)),
    leastBytesOfAJob: Math.min(...jobs.map(({ io_bytes }) => io_bytes)),
    operations: sum(jobs.map(({ total_ios }) => total_ios)),
    seconds: Math.max(...jobs.map(({ runtime }) => runtime)) / 1000,
    p99Us: p99s.length > 0 ? Math.max(...p99s) / 1000 : null,
  };
}
