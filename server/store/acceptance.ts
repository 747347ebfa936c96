import type { Database } from 'better-sqlite3';
import { deliveryTables } from './deliveries.ts';
import { digestTables } from './digests.ts';
import { runIndex } from './run-index.ts';

export function acceptanceTables(db: Database) {
  return {
    deliveries: deliveryTables(db),
    digests: digestTables(db),
    runs: runIndex(db),
    isOpen: (): boolean => db.open,
  };
}
