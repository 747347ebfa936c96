import type { Database } from 'better-sqlite3';

export interface AuditEntry {
  atMs: number;
  /** A token's label, or `gpugate` for what the server did by itself. */
  actor: string;
  action: string;
  subject: string;
  detail: Record<string, unknown>;
}

export function auditTable(db: Database) {
  const add = db.prepare('INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?)');
  return {
    add: ({ atMs, actor, action, subject, detail }: AuditEntry): void =>
      void add.run(atMs, actor, action, subject, JSON.stringify(detail)),
  };
}
