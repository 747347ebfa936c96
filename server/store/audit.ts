import type { Database } from 'better-sqlite3';
import { expandHostlist } from '../../shared/hostlist.ts';
import type { AuditRecord } from '../../shared/reports.ts';
import { withoutTokens } from '../../shared/secrets.ts';

export interface AuditEntry {
  atMs: number;
  /** A token's label, or `gpugate` for what the server did by itself. */
  actor: string;
  action: string;
  subject: string;
  detail: Record<string, unknown>;
}

export interface AuditFilter {
  /** Text that the actor, the action, the subject or the detail holds, or a node in its hostlist. */
  match?: string;
  sinceMs?: number;
  /** An entry's id: only older entries are listed. */
  after?: number;
  limit: number;
}

export function auditTable(db: Database) {
  const add = db.prepare('INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?)');
  db.function('in_hostlist', { deterministic: true }, (node, hostlist) =>
    Number(isInHostlist(String(node), String(hostlist))),
  );
  return {
    add: ({ atMs, actor, action, subject, detail }: AuditEntry): void =>
      void add.run(atMs, actor, action, withoutTokens(subject), withoutTokens(JSON.stringify(detail))),

    /** The newest first. */
    list: ({ match = '', sinceMs = 0, after = Number.MAX_SAFE_INTEGER, limit }: AuditFilter): AuditRecord[] =>
      db
        .prepare<[object], Omit<AuditEntry, 'detail'> & { id: number; detail: string }>(
          `SELECT id, at_ms AS atMs, actor, action, subject, detail_json AS detail FROM audit
           WHERE id < @after AND at_ms >= @sinceMs
             AND (@match = '' OR instr(lower(actor || ' ' || action || ' ' || subject || ' ' || detail_json), lower(@match))
               OR in_hostlist(@match, detail_json ->> 'nodes'))
           ORDER BY id DESC LIMIT @limit`,
        )
        .all({ match, sinceMs, after, limit })
        .map(({ id, atMs, detail, ...rest }) => ({
          id,
          at: new Date(atMs).toISOString(),
          ...rest,
          detail: JSON.parse(detail),
        })),
  };
}

/** The text may be no hostlist at all. */
function isInHostlist(node: string, text: string): boolean {
  try {
    return /\w\[/.test(text) && expandHostlist(text).includes(node);
  } catch {
    return false;
  }
}
