import type { Database } from 'better-sqlite3';
import { digestTables } from './digests.ts';
import { runIndex } from './run-index.ts';

export function acceptanceTables(db: Database) {
  return { digests: digestTables(db), runs: runIndex(db) };
}
