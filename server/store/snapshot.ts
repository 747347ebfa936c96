import Database from 'better-sqlite3';
import { assertNotNewer } from './migrations.ts';

const ALL_PAGES = 2 ** 31 - 1;

async function reading<T>(file: string, work: (db: Database.Database) => T | Promise<T>): Promise<T> {
  let db: Database.Database | undefined;
  try {
    db = new Database(file, { fileMustExist: true });
    return await work(db);
  } finally {
    db?.close();
  }
}

/** A consistent copy, beside a server that goes on writing. It is one step, since a write between two would start it over. */
export const copyDatabase = (file: string, copy: string): Promise<unknown> =>
  reading(file, (db) => db.backup(copy, { progress: () => ALL_PAGES }));

/** Throws unless this version can use the database. Returns what it holds. */
export const checkDatabase = (file: string): Promise<{ nodes: number; runs: number }> =>
  reading(file, (db) => {
    assertNotNewer(db, 'its database');
    const result = db.pragma('quick_check(1)', { simple: true });
    if (result !== 'ok') throw new Error(`its database is damaged: ${result}`);
    const rowsOf = (table: string) => Number(db.prepare(`SELECT count(*) FROM ${table}`).pluck().get());
    return { nodes: rowsOf('agents'), runs: rowsOf('runs') };
  });
