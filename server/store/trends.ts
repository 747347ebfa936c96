import type { Database } from 'better-sqlite3';
import type { TrendRow } from '../engine/verdict/trends.ts';

const KEPT_RUNS = 40;

export function trendTable(db: Database) {
  const add = db.prepare('INSERT OR IGNORE INTO trends VALUES (?, ?, ?)');
  const trim = db.prepare(
    `DELETE FROM trends WHERE rowid IN (SELECT rowid FROM trends WHERE node = ? ORDER BY rowid DESC LIMIT -1 OFFSET ${KEPT_RUNS})`,
  );
  const ofNode = db.prepare<[string], string>('SELECT json FROM trends WHERE node = ? ORDER BY rowid').pluck();
  return {
    add(node: string, row: TrendRow): void {
      add.run(node, row.run, JSON.stringify(row));
      trim.run(node);
    },
    /** The oldest first. */
    of: (node: string): TrendRow[] => ofNode.all(node).map((json) => JSON.parse(json)),
  };
}
