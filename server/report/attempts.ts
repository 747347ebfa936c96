import { z } from 'zod';
import { pageOf } from '../../shared/collections.ts';
import { COLLECTIVES } from '../../shared/collectives.ts';
import { rawTextOf } from '../../shared/facts/envelope.ts';
import { tryParseJson, valueAt } from '../../shared/formats/json.ts';
import { oneLine } from '../../shared/text.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { type Attempt, attemptId, isBenchAttempt } from '../engine/model/run.ts';
import { Refusal } from '../refusal.ts';
import type { AttemptFilter } from '../store/run-index.ts';
import type { ReadOnlyStore } from '../store/store.ts';
import { noSuchRun } from './load.ts';

const figureSchema = z.object({
  collective: z.enum(COLLECTIVES),
  sizeBytes: z.int(),
  timeUs: z.number(),
  algbwGBps: z.number(),
  busbwGBps: z.number(),
  p50Us: z.number(),
  p99Us: z.number(),
});

export const attemptSchema = z
  .object({
    id: z.string().describe('ROUND.TASK, as findings name it'),
    stage: z.string(),
    kind: z.string().describe('Of its task, such as probe, gpu or nccl'),
    nodes: z.array(z.string()),
    rail: z.int().optional(),
    startedAt: z.iso.datetime(),
    durationMs: z.number(),
    result: z.enum(['finished', 'wrong-data', 'hang', 'error', 'interrupted']),
    detail: z.string().optional(),
    values: z
      .array(
        z.object({
          figure: z.string(),
          label: z.string(),
          value: z.number(),
          unit: z.string(),
          part: z.string().optional(),
          rail: z.int().optional(),
        }),
      )
      .describe('What was judged'),
    figures: z.array(figureSchema).describe("The worker's, at every size"),
    launchFigures: z
      .array(figureSchema.omit({ p50Us: true, p99Us: true }))
      .optional()
      .describe('Those of nccl-tests, which times no single operation'),
    commandLines: z.array(z.string()).optional().describe('Of nccl-tests, as it was launched'),
  })
  .meta({ id: 'Attempt' });

export const factSchema = z.object({
  node: z.string(),
  kind: z.string(),
  version: z.int(),
  value: z.unknown().optional(),
  error: z.unknown().optional(),
  raw: z.string().describe('All that the tools printed'),
});

export function attemptSummaryOf(attempt: Attempt): z.infer<typeof attemptSchema> {
  const { stage, results, startedAtMs, endedAtMs, task } = attempt;
  const accounts = isBenchAttempt(attempt) ? CATALOGUE.kindOf(attempt.task).measure(attempt) : [];
  const { sizes = [], launch } = accounts[0] ?? {};
  const [error] = accounts.flatMap(({ errors }) => errors);
  const [trouble] = accounts.flatMap(({ trouble }) => trouble ?? []);
  const interruption = error
    ? `${error.node}: ${error.message}`
    : results.find((each) => each.interruption)?.interruption?.message;
  return {
    id: attemptId(attempt),
    stage,
    kind: task.kind,
    nodes: results.map(({ node }) => node),
    rail: 'rail' in task ? task.rail : undefined,
    startedAt: new Date(startedAtMs).toISOString(),
    durationMs: endedAtMs - startedAtMs,
    result: interruption ? 'interrupted' : (trouble?.symptom ?? 'finished'),
    detail: interruption ?? trouble?.detail,
    values: accounts
      .flatMap(({ values }) => values)
      .map(({ figure, label, value, unit, part, rail }) => ({
        figure,
        label,
        value,
        unit,
        part,
        rail,
      })),
    figures: launch ? [] : sizes,
    launchFigures: launch && sizes.map(({ p50Us: _p50, p99Us: _p99, ...row }) => row),
    commandLines: launch?.commandLines,
  };
}

export type AttemptsQuery =
  | { kind: 'attempt'; id: string; attempt: string }
  | ({ kind: 'attempts'; id: string; limit?: number; after?: string } & AttemptFilter);

type Source = Pick<ReadOnlyStore, 'evidence' | 'acceptance'>;

/** "2.35" as its round and position. */
export function placeOfAttempt(attempt: string): { round: number; index: number } | null {
  const [, round, index] = /^(\d{1,9})\.(\d{1,9})$/.exec(attempt) ?? [];
  return round ? { round: Number(round), index: Number(index) } : null;
}

export function answerOn(store: Source, query: AttemptsQuery): object {
  if (!store.acceptance.runs.get(query.id)) throw noSuchRun(query.id);
  return query.kind === 'attempt' ? oneAttempt(store, query.id, query.attempt) : someAttempts(store, query);
}

function oneAttempt(store: Source, id: string, attempt: string) {
  const place = placeOfAttempt(attempt);
  const found = place && store.evidence.attempt(id, place.round, place.index);
  if (!found) throw new Refusal(404, `run ${id} has no attempt ${oneLine(attempt, 40)}`);
  const facts = found.envelopes.map((envelope) => {
    const { node, kind, version } = envelope;
    const body = tryParseJson(envelope.json);
    return {
      node,
      kind,
      version,
      value: valueAt(body, 'value'),
      error: valueAt(body, 'error'),
      raw: rawTextOf(envelope),
    };
  });
  return { ...attemptSummaryOf(found.attempt), task: found.attempt.task, facts };
}

function someAttempts(
  store: Source,
  { id, limit = Infinity, after, ...filter }: Extract<AttemptsQuery, { kind: 'attempts' }>,
) {
  const from = placeOfAttempt(after ?? '');
  const places = store.acceptance.runs
    .attemptsIn(id, filter)
    .filter(({ round, index }) => !from || (round - from.round || index - from.index) > 0);
  const { items, next } = pageOf(places, limit, attemptId);
  const attempts = items.flatMap(({ round, index }) => store.evidence.attempt(id, round, index)?.attempt ?? []);
  return { attempts: attempts.map(attemptSummaryOf), next };
}
