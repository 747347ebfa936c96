import Database from 'better-sqlite3';
import { codeOf, EnvironmentError, InputError } from '../../shared/errors.ts';
import { MiB } from '../../shared/units.ts';
import { agentTable, tokenTable } from './access.ts';
import { auditTable } from './audit.ts';
import { changeTable } from './changes.ts';
import { dateTables } from './dates.ts';
import { deliveryTables } from './deliveries.ts';
import { digestTables } from './digests.ts';
import { evidenceTables } from './evidence.ts';
import { housekeeping } from './housekeeping.ts';
import { journalTable } from './journal.ts';
import { migrate } from './migrations.ts';
import { operationTables } from './operations.ts';
import { recordTables } from './records.ts';
import { runIndex } from './run-index.ts';
import { runTable } from './runs.ts';
import { topologyTables } from './topology.ts';
import { trendTable } from './trends.ts';

export type Store = ReturnType<typeof openStore>;

/** How long a write waits for another thread's. */
const BUSY_TIMEOUT_MS = 60_000;

function prepareToWrite(db: Database.Database): void {
  db.pragma('journal_mode = WAL');
  // A long backup or report lets the log grow, and it would otherwise keep that size.
  db.pragma(`journal_size_limit = ${64 * MiB}`);
  db.pragma('synchronous = NORMAL');
  db.pragma('foreign_keys = ON');
}

export function openStore(file: string, simulated: boolean) {
  const db = new Database(file, { timeout: BUSY_TIMEOUT_MS });
  try {
    prepareToWrite(db);
    migrate(db);
    assertKind(db, simulated ? 'simulated' : 'real');
  } catch (error) {
    db.close();
    if (!(error instanceof Database.SqliteError)) throw error;
    throw new (isStorageFailure(error) ? EnvironmentError : InputError)(`cannot open ${file}: ${error.message}`);
  }
  return {
    simulated,
    tokens: tokenTable(db),
    agents: agentTable(db),
    records: recordTables(db),
    runs: runTable(db),
    evidence: evidenceTables(db),
    topology: topologyTables(db),
    operations: operationTables(db),
    acceptance: acceptanceTables(db),
    audit: auditTable(db),
    changes: changeTable(db),
    journal: journalTable(db),
    trends: trendTable(db),
    dates: dateTables(db),
    housekeeping: housekeeping(db),
    // One that began by reading could not write once a run's thread had.
    transaction: (work: () => void): void => db.transaction(work).immediate(),
    close: (): void => void db.close(),
  };
}

/** Simulated and real results never share a database. */
function assertKind(db: Database.Database, kind: string): void {
  db.prepare("INSERT OR IGNORE INTO settings VALUES ('results', ?)").run(kind);
  const held = db.prepare("SELECT value FROM settings WHERE name = 'results'").pluck().get();
  if (held !== kind) throw new InputError(`${db.name} holds ${held} results, and cannot take ${kind} ones`);
}

function acceptanceTables(db: Database.Database) {
  return {
    deliveries: deliveryTables(db),
    digests: digestTables(db),
    runs: runIndex(db),
  };
}

export type RunStore = Pick<Store, 'agents' | 'runs' | 'evidence' | 'acceptance' | 'close'>;

/** A second connection, for a thread that carries out runs. */
export function openForRuns(file: string): RunStore {
  const db = new Database(file, { fileMustExist: true, timeout: BUSY_TIMEOUT_MS });
  prepareToWrite(db);
  return {
    agents: agentTable(db),
    runs: runTable(db),
    evidence: evidenceTables(db),
    acceptance: acceptanceTables(db),
    close: (): void => void db.close(),
  };
}

export type ReadOnlyStore = ReturnType<typeof openReadOnly>;

/** A second connection, for a thread that builds reports while the server goes on writing. */
export function openReadOnly(file: string) {
  const db = new Database(file, { readonly: true, fileMustExist: true });
  return {
    runs: runTable(db),
    evidence: evidenceTables(db),
    acceptance: acceptanceTables(db),
    /** From the next read on, it sees one moment, whatever is written or removed meanwhile. */
    freeze: (): void => void db.exec('BEGIN'),
    close: (): void => void db.close(),
  };
}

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

/** The disk is full, or otherwise in the way. The same write may work later. */
export const isStorageFailure = (error: unknown): boolean =>
  /^SQLITE_(FULL|IOERR|BUSY|READONLY|CANTOPEN)/.test(codeOf(error) ?? '');
