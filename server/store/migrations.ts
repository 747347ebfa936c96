import type { Database } from 'better-sqlite3';
import { InputError } from '../../shared/errors.ts';
import { ACCEPTANCE_SCHEMA } from './schema/acceptance.ts';
import { ACCESS_SCHEMA } from './schema/access.ts';
import { CORE_SCHEMA } from './schema/core.ts';
import { OPERATIONS_SCHEMA } from './schema/operations.ts';
import { TOPOLOGY_SCHEMA } from './schema/topology.ts';

/** Migration N is at index N - 1. Append only: a released one never changes. */
export const MIGRATIONS: readonly string[] = [
  CORE_SCHEMA,
  ACCESS_SCHEMA + TOPOLOGY_SCHEMA + OPERATIONS_SCHEMA + ACCEPTANCE_SCHEMA,
];

export function migrate(db: Database, migrations = MIGRATIONS): void {
  const version = Number(db.pragma('user_version', { simple: true }));
  if (version > migrations.length) {
    throw new InputError(
      `${db.name} is from a newer gpugate (format ${version}; this one reads up to ${migrations.length})`,
    );
  }
  for (const [index, sql] of migrations.entries()) {
    if (index < version) continue;
    db.transaction(() => {
      db.exec(sql);
      db.pragma(`user_version = ${index + 1}`);
    })();
  }
}
