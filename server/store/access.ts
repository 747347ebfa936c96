import type { Database } from 'better-sqlite3';
import type { Role } from '../../shared/enrolment.ts';

export interface TokenRow {
  hash: string;
  role: Role;
  name: string | null;
  createdAtMs: number;
  expiresAtMs: number | null;
  revokedAtMs: number | null;
}

export interface AgentRow {
  name: string;
  keyHash: string;
  host: string | null;
  port: number | null;
}

const SELECT_TOKENS = `
  SELECT hash, role, name, created_at_ms AS createdAtMs, expires_at_ms AS expiresAtMs, revoked_at_ms AS revokedAtMs
  FROM tokens ORDER BY rowid`;
const SELECT_AGENTS = 'SELECT name, key_hash AS keyHash, host, port FROM agents';

export function tokenTable(db: Database) {
  return {
    all: () => db.prepare<[], TokenRow>(SELECT_TOKENS).all(),
    add: (row: TokenRow): void =>
      void db
        .prepare('INSERT INTO tokens VALUES (@hash, @role, @createdAtMs, @expiresAtMs, @name, @revokedAtMs)')
        .run(row),
    revoke: (hash: string, atMs: number): void =>
      void db.prepare('UPDATE tokens SET revoked_at_ms = ? WHERE hash = ?').run(atMs, hash),
  };
}

export function agentTable(db: Database) {
  const byName = db.prepare<[string], AgentRow>(`${SELECT_AGENTS} WHERE name = ?`);
  const revokedAt = db.prepare<[string], number>('SELECT at_ms FROM revoked_keys WHERE key_hash = ?').pluck();
  const remove = (name: string): void => void db.prepare('DELETE FROM agents WHERE name = ?').run(name);
  return {
    all: () => db.prepare<[], AgentRow>(SELECT_AGENTS).all(),
    get: (name: string): AgentRow | null => byName.get(name) ?? null,
    put: (row: AgentRow): void =>
      void db.prepare('REPLACE INTO agents VALUES (@name, @keyHash, @host, @port)').run(row),
    remove,
    revoke: db.transaction((name: string, atMs: number): void => {
      db.prepare('REPLACE INTO revoked_keys SELECT key_hash, name, ? FROM agents WHERE name = ?').run(atMs, name);
      remove(name);
    }),
    revokedAtMs: (keyHash: string): number | null => revokedAt.get(keyHash) ?? null,
  };
}
