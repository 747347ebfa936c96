import { createHash } from 'node:crypto';
import type { Database } from 'better-sqlite3';
import { required } from '../../shared/errors.ts';
import { createSharer } from '../../shared/sharing.ts';
import { partName } from '../engine/model/part.ts';
import type { Profile } from '../engine/model/profile.ts';
import { type NodeRecord, withOutcomes } from '../engine/verdict/record.ts';

export interface FaultRow {
  node: string;
  atMs: number;
  code: string;
  /** Empty where the finding named no part. */
  serial: string;
}

export function recordTables(db: Database) {
  const putProfile = db.prepare('INSERT OR IGNORE INTO profiles VALUES (?, ?)');
  const putNode = db.prepare('REPLACE INTO nodes VALUES (?, ?, ?, ?, ?, ?)');
  const clearOutcomes = db.prepare('DELETE FROM outcomes WHERE node = ?');
  const addOutcome = db.prepare('INSERT INTO outcomes VALUES (?, ?, ?, ?)');

  return {
    put: db.transaction(
      (name: string, { profile, fingerprint, outcomes, gpuCount, testedAtMs, ...life }: NodeRecord) => {
        const profileJson = JSON.stringify(profile);
        const profileHash = createHash('sha256').update(profileJson).digest('hex');
        putProfile.run(profileHash, profileJson);
        clearOutcomes.run(name);
        putNode.run(name, profileHash, JSON.stringify(fingerprint), gpuCount, testedAtMs, JSON.stringify(life));
        for (const outcome of outcomes)
          addOutcome.run(name, outcome.check, partName(outcome.part), JSON.stringify(outcome));
      },
    ),

    faults: () => db.prepare<[], FaultRow>('SELECT node, at_ms AS atMs, code, serial FROM faults ORDER BY at_ms').all(),

    all(): Map<string, NodeRecord> {
      const profileRows = db.prepare<[], { hash: string; json: string }>('SELECT * FROM profiles').all();
      const profiles = new Map<string, Profile>(profileRows.map(({ hash, json }) => [hash, JSON.parse(json)]));
      const outcomesOf = db
        .prepare<[string], string>('SELECT json FROM outcomes WHERE node = ? ORDER BY rowid')
        .pluck();
      const share = createSharer();
      const nodes = db
        .prepare<
          [],
          {
            name: string;
            profile_hash: string;
            fingerprint_json: string;
            gpu_count: number;
            tested_at_ms: number | null;
            life_json: string;
          }
        >('SELECT * FROM nodes')
        .all();
      return new Map(
        nodes.map((row) => {
          const record: NodeRecord = {
            ...JSON.parse(row.life_json),
            profile: required(profiles.get(row.profile_hash), "a node's profile"),
            fingerprint: JSON.parse(row.fingerprint_json),
            outcomes: outcomesOf.all(row.name).map((json) => JSON.parse(json)),
            gpuCount: row.gpu_count,
            testedAtMs: row.tested_at_ms,
          };
          return [row.name, share(row.profile_hash, withOutcomes(record, record.outcomes, record.testedAtMs ?? 0))];
        }),
      );
    },
  };
}
