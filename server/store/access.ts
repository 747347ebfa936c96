import type { Database } from 'better-sqlite3';
import type { Role } from '../../shared/enrolment.ts';

export interface TokenRow {
  hash: string;
  role: Role;
  createdAtMs: number;
  expiresAtMs: number | null;
}

export interface AgentRow {
  name: string;
  keyHash: string;
  host: string | null;
  port: number | null;
}

export function tokenTable(db: Database) {
  return {
    all: () =>
      db
        .prepare<[], TokenRow>(
          'SELECT hash, role, created_at_ms AS createdAtMs, expires_at_ms AS expiresAtMs FROM tokens',
        )
        .all(),
    add: (row: TokenRow): void =>
      void db.prepare('INSERT INTO tokens VALUES (@hash, @role, @createdAtMs, @expiresAtMs)').run(row),
  };
}

export function agentTable(db: Database) {
  return {
    all: () => db.prepare<[], AgentRow>('SELECT name, key_hash AS keyHash, host, port FROM agents').all(),
    put: (row: AgentRow): void =>
      void db.prepare('REPLACE INTO agents VALUES (@name, @keyHash, @host, @port)').run(row),
    remove: (name: string): void => void db.prepare('DELETE FROM agents WHERE name = ?').run(name),
  };
}
