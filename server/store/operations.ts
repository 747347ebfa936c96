import type { Database } from 'better-sqlite3';

export function operationTables(_db: Database) {
  return {};
}
