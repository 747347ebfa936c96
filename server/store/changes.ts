import type { Database } from 'better-sqlite3';
import type { Change, NewChange } from '../../shared/changes.ts';

const LATEST = 'SELECT max(id) FROM changes GROUP BY subject';
const TRIMMED_AT_ONCE = 1000;

export function changeTable(db: Database) {
  const add = db.prepare('INSERT INTO changes VALUES (NULL, ?, ?)');
  const select = (clauses: string, ...values: (number | string)[]): Change[] =>
    db
      .prepare<unknown[], { id: number; json: string }>(`SELECT id, json FROM changes ${clauses}`)
      .all(...values)
      .map(({ id, json }) => ({ id, ...JSON.parse(json) }));

  return {
    add: db.transaction((changes: readonly { subject: string; change: NewChange }[]) => {
      for (const { subject, change } of changes) add.run(subject, JSON.stringify(change));
    }),

    /** The oldest first. */
    after: (id: number, limit: number) => select('WHERE id > ? ORDER BY id LIMIT ?', id, limit),

    lastId: (): number => Number(db.prepare('SELECT max(id) FROM changes').pluck().get()),

    /** The last change that a receiver has taken. One that is new starts at `otherwise`. */
    cursorOf(receiver: string, otherwise: number): number {
      db.prepare('INSERT OR IGNORE INTO receivers VALUES (?, ?)').run(receiver, otherwise);
      return Number(db.prepare('SELECT change_id FROM receivers WHERE hash = ?').pluck().get(receiver));
    },
    moveCursor: (receiver: string, id: number): void =>
      void db.prepare('REPLACE INTO receivers VALUES (?, ?)').run(receiver, id),

    between: (subject: string, since: string, until: string) =>
      select("WHERE subject = ? AND json ->> 'at' BETWEEN ? AND ? ORDER BY id DESC LIMIT 50", subject, since, until),

    /** The last change of each subject, which is its present state. */
    latest: () => select(`WHERE id IN (${LATEST}) ORDER BY id`),

    /** Removes some that are older than this and have been superseded. Returns whether any are left to remove. */
    trimSome(before: string): boolean {
      const old = `SELECT id FROM changes AS old
        WHERE json ->> 'at' < ? AND EXISTS (SELECT 1 FROM changes WHERE subject = old.subject AND id > old.id)`;
      const sql = `DELETE FROM changes WHERE id IN (${old} LIMIT ${TRIMMED_AT_ONCE})`;
      return db.prepare(sql).run(before).changes === TRIMMED_AT_ONCE;
    },
  };
}
