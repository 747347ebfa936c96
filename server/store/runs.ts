import type { Database } from 'better-sqlite3';
import type { Run } from '../../shared/verdict.ts';
import type { RunSpec } from '../engine/model/run.ts';
import { isWhole } from './run-index.ts';

export function runTable(db: Database) {
  return {
    add(run: Run, spec: RunSpec, request: { idempotencyKey: string | null; requestHash: string }): void {
      db.prepare(
        'INSERT INTO runs (id, state, idempotency_key, request_hash, spec_json, run_json) VALUES (?, ?, ?, ?, ?, ?)',
      ).run(run.id, run.state, request.idempotencyKey, request.requestHash, JSON.stringify(spec), JSON.stringify(run));
    },

    update(run: Run): void {
      db.prepare('UPDATE runs SET state = ?, run_json = ? WHERE id = ?').run(run.state, JSON.stringify(run), run.id);
    },

    /** Rises each time that a server takes the run up. */
    nextEpoch: (id: string): number =>
      Number(db.prepare('UPDATE runs SET epoch = epoch + 1 WHERE id = ? RETURNING epoch').pluck().get(id)),

    get(id: string): Run | null {
      const sql = `SELECT run_json FROM runs WHERE id = ? AND ${isWhole('id')}`;
      const json = db.prepare<[string], string>(sql).pluck().get(id);
      return json === undefined ? null : JSON.parse(json);
    },

    /** The newest first, without their nodes and fabric findings. */
    recent(limit: number): Omit<Run, 'nodes' | 'fabric'>[] {
      const sql = "SELECT json_remove(run_json, '$.nodes', '$.fabric') FROM runs ORDER BY rowid DESC LIMIT ?";
      return db
        .prepare<[number], string>(sql)
        .pluck()
        .all(limit)
        .map((json) => JSON.parse(json));
    },

    byIdempotencyKey: (key: string) =>
      db
        .prepare<[string], { id: string; requestHash: string }>(
          'SELECT id, request_hash AS requestHash FROM runs WHERE idempotency_key = ?',
        )
        .get(key) ?? null,

    unfinished(): { run: Run; spec: RunSpec }[] {
      return db
        .prepare<[], { run_json: string; spec_json: string }>(
          "SELECT run_json, spec_json FROM runs WHERE state = 'running'",
        )
        .all()
        .map((row) => ({ run: JSON.parse(row.run_json), spec: JSON.parse(row.spec_json) }));
    },
  };
}
