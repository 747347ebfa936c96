import Database from 'better-sqlite3';
import { acceptanceTables } from './acceptance.ts';
import { evidenceTables } from './evidence.ts';
import { runTable } from './runs.ts';

export type ReadOnlyStore = ReturnType<typeof openReadOnly>;

/** A second connection, for a thread that builds reports while the server goes on writing. */
export function openReadOnly(file: string) {
  const db = new Database(file, { readonly: true, fileMustExist: true });
  return {
    runs: runTable(db),
    evidence: evidenceTables(db),
    acceptance: acceptanceTables(db),
    close: (): void => void db.close(),
  };
}
