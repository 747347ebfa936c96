import type { Database } from 'better-sqlite3';
import { InputError } from '../../shared/errors.ts';
import { ACCEPTANCE_SCHEMA } from './schema/acceptance.ts';
import { ACCESS_SCHEMA } from './schema/access.ts';
import { CHANGES_SCHEMA } from './schema/changes.ts';
import { CHOSEN_PROFILES } from './schema/chosen-profiles.ts';
import { CORE_SCHEMA } from './schema/core.ts';
import { INCIDENTS_SCHEMA } from './schema/incidents.ts';
import { OPERATIONS_SCHEMA } from './schema/operations.ts';
import { TOPOLOGY_SCHEMA } from './schema/topology.ts';
import { TYPED_OUTCOMES } from './schema/typed-outcomes.ts';

/** Migration N is at index N - 1. Append only: a released one never changes. */
const MIGRATIONS: readonly string[] = [
  CORE_SCHEMA,
  ACCESS_SCHEMA + TOPOLOGY_SCHEMA + OPERATIONS_SCHEMA + ACCEPTANCE_SCHEMA,
  TYPED_OUTCOMES + CHANGES_SCHEMA + CHOSEN_PROFILES,
  INCIDENTS_SCHEMA,
];

const formatOf = (db: Database) => Number(db.pragma('user_version', { simple: true }));

export function assertNotNewer(db: Database, label: string, newest = MIGRATIONS.length): void {
  if (formatOf(db) > newest) {
    throw new InputError(
      `${label} is from a newer gpugate (format ${formatOf(db)}; this one reads up to ${newest}): install that version, or restore an earlier backup`,
    );
  }
}

export function migrate(db: Database, migrations = MIGRATIONS): void {
  assertNotNewer(db, db.name, migrations.length);
  const version = formatOf(db);
  for (const [index, sql] of migrations.entries()) {
    if (index < version) continue;
    db.transaction(() => {
      db.exec(sql);
      db.pragma(`user_version = ${index + 1}`);
    })();
  }
}
