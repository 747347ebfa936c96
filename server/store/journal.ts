import type { Database } from 'better-sqlite3';

const TRIMMED_AT_ONCE = 1000;

export interface JournalEntry {
  node: string;
  kind: 'boot' | 'silent' | 'heard' | 'fatal' | 'kernel' | 'application' | 'link' | 'counter' | 'suspected';
  key: string;
  atMs: number;
  text: string;
}

export function journalTable(db: Database) {
  const add = db.prepare('INSERT OR IGNORE INTO journal VALUES (@node, @kind, @key, @atMs, @text)');
  const select = (clauses: string) =>
    db.prepare<unknown[], JournalEntry>(`SELECT node, kind, key, at_ms AS atMs, text FROM journal ${clauses}`);
  const ofNode = select(
    "WHERE node = ? AND at_ms BETWEEN ? AND ? AND kind != 'suspected' ORDER BY at_ms DESC LIMIT 50",
  );

  return {
    add: db.transaction((entries: readonly JournalEntry[]) => {
      for (const entry of entries) add.run(entry);
    }),

    /** The last few, the newest first. */
    between: (node: string, sinceMs: number, untilMs: number) => ofNode.all(node, sinceMs, untilMs),

    /** The oldest first. */
    suspicions: () => select("WHERE kind = 'suspected' ORDER BY at_ms").all(),

    /** Suspicions stay, as failures do. Returns whether any others are left to remove. */
    trimSome(beforeMs: number): boolean {
      const old = `SELECT rowid FROM journal WHERE at_ms < ? AND kind != 'suspected' LIMIT ${TRIMMED_AT_ONCE}`;
      return db.prepare(`DELETE FROM journal WHERE rowid IN (${old})`).run(beforeMs).changes === TRIMMED_AT_ONCE;
    },
  };
}
