import type { Database } from 'better-sqlite3';

export function housekeeping(_db: Database) {
  return {};
}
