import type { Database } from 'better-sqlite3';
import type { Finding } from '../../shared/finding.ts';
import type { Fact } from '../../shared/gen/gpugate/v1/fact.ts';
import type { Run, Status } from '../../shared/verdict.ts';
import type { RunSpec } from '../judge/evidence.ts';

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

/** Searches of runs that never parse a whole one. */
export function runIndex(db: Database) {
  const summaries = (clauses: string, parameters: object): RunSummary[] =>
    db
      .prepare<[object], string>(`SELECT json FROM run_summaries ${clauses}`)
      .pluck()
      .all(parameters)
      .map((json) => JSON.parse(json));
  const field = (column: string, path: string, id: string) =>
    JSON.parse(
      db.prepare<[string, string], string>(`SELECT ${column} -> ? FROM runs WHERE id = ?`).pluck().get(path, id) ??
        'null',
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
          'SELECT json, status, reason FROM run_members JOIN run_summaries USING (run_id) WHERE node = ? ORDER BY position DESC LIMIT ?',
        )
        .all(node, limit)
        .map(({ json, status, reason }) => ({ run: JSON.parse(json) as RunSummary, status, reason })),

    specOf: (id: string): RunSpec | null => field('spec_json', '$', id),
    durationSecondsOf: (id: string): number | null => field('spec_json', '$.durationSeconds', id),
    fabricOf: (id: string): Finding[] => field('run_json', '$.fabric', id) ?? [],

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

    /** One node's envelopes, so that its share of a large attempt can be read alone. */
    factsOf: (id: string, round: number, index: number, node: string) =>
      db
        .prepare<[string, number, number, string], Fact & { node: string }>(
          `SELECT node, kind, version, json, raw_gzip AS rawGzip FROM facts JOIN attempts ON id = attempt_id
           WHERE run_id = ? AND round = ? AND position = ? AND node = ?`,
        )
        .all(id, round, index, node),
  };
}
