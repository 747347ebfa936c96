import type { Database } from 'better-sqlite3';

const ATTEMPTS_PER_STEP = 50;

/** Ended runs that neither a present verdict nor a delivery rests on, the oldest first. */
const SPARE_RUNS = `
  SELECT run_id AS id, json ->> 'endedAt' AS endedAt,
    (SELECT max(position) FROM run_summaries) - position AS laterRuns
  FROM run_summaries
  WHERE json ->> 'state' != 'running'
    AND run_id NOT IN (SELECT run_id FROM held_runs)
    AND run_id NOT IN (SELECT json ->> 'run' FROM outcomes WHERE json ->> 'run' IS NOT NULL)
  ORDER BY position`;

/** A delivery needs the run, or it is a batch of a rolling run that is still there, whose evidence it is. */
const HOLDS = `
  SELECT 1 FROM held_runs WHERE run_id = @id
  UNION ALL
  SELECT 1 FROM run_summaries JOIN runs ON runs.id = json ->> 'batchOf' WHERE run_id = @id`;

export interface SpareRun {
  id: string;
  endedAt: string;
  laterRuns: number;
}

export function housekeeping(db: Database) {
  const count = (pragma: string) => Number(db.pragma(pragma, { simple: true }));
  const change = (sql: string, id: string) => db.prepare(sql).run(id).changes;
  const someAttempts = `SELECT id FROM attempts WHERE run_id = ? ORDER BY round, position LIMIT ${ATTEMPTS_PER_STEP}`;

  return {
    /** SQLite fills freed pages before it grows the file. */
    usedBytes: (): number => (count('page_count') - count('freelist_count')) * count('page_size'),

    spareRuns: (): SpareRun[] => db.prepare<[], SpareRun>(SPARE_RUNS).all(),

    isHeld: (id: string): boolean => db.prepare(HOLDS).get({ id }) !== undefined,

    /** Those whose removal a stop cut short. */
    halfRemovedRuns: (): string[] => db.prepare<[], string>('SELECT run_id FROM removing_runs').pluck().all(),

    /** One short transaction, since the gate waits for it. Returns whether the run is gone. */
    removeSomeOf: db.transaction((id: string): boolean => {
      change('INSERT OR IGNORE INTO removing_runs VALUES (?)', id);
      change('UPDATE runs SET idempotency_key = NULL WHERE id = ? AND idempotency_key IS NOT NULL', id);
      change(`DELETE FROM facts WHERE attempt_id IN (${someAttempts})`, id);
      if (change(`DELETE FROM attempts WHERE id IN (${someAttempts})`, id) > 0) return false;
      if (change('DELETE FROM tasks WHERE rowid IN (SELECT rowid FROM tasks WHERE run_id = ? LIMIT 1000)', id) > 0)
        return false;
      change('DELETE FROM runs WHERE id = ?', id);
      return true;
    }),
  };
}
