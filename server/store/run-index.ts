import type { Database } from 'better-sqlite3';
import type { Finding } from '../../shared/finding.ts';
import type { Fact } from '../../shared/gen/gpugate/v1/fact.ts';
import type { Run, Status } from '../../shared/verdict.ts';
import type { MemberResult, RunSpec, Task } from '../engine/model/run.ts';

export type RunSummary = Omit<Run, 'nodes' | 'fabric'>;

export interface RunFilter {
  state?: string;
  node?: string;
  /** A run's id: only older runs are listed. */
  after?: string;
  limit: number;
}

export interface AttemptFilter {
  node?: string;
  stage?: string;
  rail?: number;
}

export interface AttemptHead {
  stage: string;
  startedAt: string;
  endedAt: string;
  members: Omit<MemberResult, 'facts'>[];
  task: Task;
}

/** To every reader, a run is gone from the moment that retention begins to remove it. */
export const isWhole = (column: string): string => `${column} NOT IN (SELECT run_id FROM removing_runs)`;

const SUMMARIES = `(SELECT * FROM run_summaries WHERE ${isWhole('run_id')}) AS run_summaries`;

/** A run that began under a clock that was ahead must not count as later than all that followed it. */
const inOrder = (run: RunSummary): RunSummary =>
  run.endedAt && run.endedAt < run.startedAt ? { ...run, startedAt: run.endedAt } : run;

/** Searches of runs that never parse a whole one. */
export function runIndex(db: Database) {
  const summaries = (clauses: string, parameters: object): RunSummary[] =>
    db
      .prepare<[object], string>(`SELECT json FROM ${SUMMARIES} ${clauses}`)
      .pluck()
      .all(parameters)
      .map((json) => inOrder(JSON.parse(json)));
  const field = (column: string, path: string, id: string) =>
    JSON.parse(
      db
        .prepare<[string, string], string>(`SELECT ${column} -> ? FROM runs WHERE id = ? AND ${isWhole('id')}`)
        .pluck()
        .get(path, id) ?? 'null',
    );
  const factsOf = db.prepare<[string, number, number, string], Fact & { node: string }>(
    `SELECT node, kind, version, facts.json, raw_gzip AS rawGzip FROM facts JOIN attempts ON attempts.id = attempt_id
     WHERE run_id = ? AND round = ? AND position = ? AND node IN (SELECT value FROM json_each(?))`,
  );

  return {
    get: (id: string): RunSummary | null => summaries('WHERE run_id = @id', { id })[0] ?? null,

    /** The newest first. */
    list: ({ state, node, after, limit }: RunFilter): RunSummary[] =>
      summaries(
        `WHERE (@state IS NULL OR json ->> 'state' = @state)
           AND (@node IS NULL OR run_id IN (SELECT run_id FROM run_members WHERE node = @node))
           AND (@after IS NULL OR position < (SELECT position FROM run_summaries WHERE run_id = @after))
         ORDER BY position DESC LIMIT @limit`,
        { state: state ?? null, node: node ?? null, after: after ?? null, limit },
      ),

    /** Changes whenever a run begins, ends or is removed. */
    tally: (): string =>
      JSON.stringify(
        db.prepare("SELECT max(position), count(*), total(json ->> 'state' = 'running') FROM run_summaries").get(),
      ),

    /** The newest that has finished. A rolling run counts, and its batches do not. */
    latest: (): RunSummary | null =>
      summaries(
        "WHERE json ->> 'state' = 'done' AND json ->> 'batchOf' IS NULL ORDER BY position DESC LIMIT 1",
        {},
      )[0] ?? null,

    /** Those of the nodes' runs that began since a time or are still going, and the others named. The oldest first. */
    involving: (nodes: readonly string[], since: string, others: readonly string[]): RunSummary[] =>
      summaries(
        `WHERE run_id IN (SELECT value FROM json_each(@others))
            OR ((json ->> 'startedAt' >= @since OR json ->> 'state' = 'running') AND EXISTS (
              SELECT 1 FROM run_members
              WHERE run_members.run_id = run_summaries.run_id AND node IN (SELECT value FROM json_each(@nodes))))
         ORDER BY position`,
        { nodes: JSON.stringify(nodes), since, others: JSON.stringify(others) },
      ),

    /** The newest first. */
    historyOf: (node: string, limit: number) =>
      db
        .prepare<[string, number], { json: string; status: Status | null; reason: string | null }>(
          `SELECT json, status, reason FROM run_members JOIN ${SUMMARIES} USING (run_id) WHERE node = ? ORDER BY position DESC LIMIT ?`,
        )
        .all(node, limit)
        .map(({ json, status, reason }) => ({ run: JSON.parse(json) as RunSummary, status, reason })),

    specOf: (id: string): RunSpec | null => field('spec_json', '$', id),
    fabricOf: (id: string): Finding[] => field('run_json', '$.fabric', id) ?? [],

    /** Of the rounds that have begun, in order. */
    stagesOf: (id: string): string[] =>
      db
        .prepare<{ id: string }, string>(
          `WITH RECURSIVE rounds(round, stage) AS (
             SELECT -1, NULL UNION ALL
             SELECT tasks.round, tasks.stage FROM rounds JOIN tasks ON run_id = @id AND tasks.round = rounds.round + 1 AND position = 0)
           SELECT stage FROM rounds WHERE round >= 0`,
        )
        .pluck()
        .all({ id }),

    attemptCount: (id: string): number =>
      Number(db.prepare('SELECT count(*) FROM attempts WHERE run_id = ?').pluck().get(id)),

    /** Where the matching attempts are, in order. */
    attemptsIn: (id: string, { node, stage, rail }: AttemptFilter = {}) =>
      db
        .prepare<[object], { round: number; index: number }>(
          `SELECT round, position AS "index" FROM attempts
           WHERE run_id = @id AND (@member IS NULL OR instr(members_json, @member))
             AND (@stage IS NULL AND @rail IS NULL OR EXISTS (
               SELECT 1 FROM tasks
               WHERE (tasks.run_id, tasks.round, tasks.position) = (attempts.run_id, attempts.round, attempts.position)
                 AND (@stage IS NULL OR stage = @stage) AND (@rail IS NULL OR json ->> 'rail' = @rail)))
           ORDER BY round, position`,
        )
        .all({ id, member: node ? `"node":${JSON.stringify(node)}` : null, stage: stage ?? null, rail: rail ?? null }),

    /** An attempt without its facts. */
    attemptHead(id: string, round: number, index: number): AttemptHead | null {
      const row = db
        .prepare<
          unknown[],
          { stage: string; started_at_ms: number; ended_at_ms: number; members_json: string; json: string }
        >(
          `SELECT stage, started_at_ms, ended_at_ms, members_json, json FROM attempts JOIN tasks USING (run_id, round, position)
           WHERE run_id = ? AND round = ? AND position = ? AND ${isWhole('run_id')}`,
        )
        .get(id, round, index);
      if (!row) return null;
      const [startedAt, endedAt] = [new Date(row.started_at_ms).toISOString(), new Date(row.ended_at_ms).toISOString()];
      return {
        stage: row.stage,
        startedAt,
        endedAt,
        members: JSON.parse(row.members_json),
        task: JSON.parse(row.json),
      };
    },

    /** Some members' envelopes, so that their share of a large attempt can be read alone. */
    factsOf: (id: string, round: number, index: number, nodes: readonly string[]) =>
      factsOf.all(id, round, index, JSON.stringify(nodes)),
  };
}
