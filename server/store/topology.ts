import type { Database } from 'better-sqlite3';

export function topologyTables(_db: Database) {
  return {};
}
