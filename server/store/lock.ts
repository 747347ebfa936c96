import Database from 'better-sqlite3';
import { EnvironmentError } from '../../shared/errors.ts';

/** Keeps a second server from resuming the first one's runs. The kernel frees the lock however the process ends. */
export function lockDataDir(lockFile: string, folder: string): () => void {
  const db = new Database(lockFile, { timeout: 0 });
  try {
    db.exec('BEGIN EXCLUSIVE');
  } catch (error) {
    db.close();
    const isBusy = error instanceof Database.SqliteError && error.code === 'SQLITE_BUSY';
    throw isBusy ? new EnvironmentError(`the data directory ${folder} is already in use by another server`) : error;
  }
  return () => void db.close();
}
