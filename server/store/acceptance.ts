import type { Database } from 'better-sqlite3';

export function acceptanceTables(_db: Database) {
  return {};
}
