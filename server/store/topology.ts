import type { Database } from 'better-sqlite3';
import { cachedBy } from '../../shared/collections.ts';
import { layoutOf, NO_TOPOLOGY, type StoredTopology } from '../../shared/topology.ts';
import type { Topology } from '../engine/model/run.ts';

export function topologyTables(db: Database) {
  const json = db.prepare<[], string>('SELECT json FROM topology').pluck().get();
  let stored: StoredTopology = json === undefined ? NO_TOPOLOGY : JSON.parse(json);
  const layout = cachedBy(layoutOf);

  return {
    get: (): StoredTopology => stored,
    current: () => layout(stored),

    /** Replaces the parts that are given, and keeps the others. */
    put(part: Partial<StoredTopology>): StoredTopology {
      const whole = { ...stored, ...part };
      db.prepare('REPLACE INTO topology VALUES (1, ?)').run(JSON.stringify(whole));
      stored = whole;
      return whole;
    },

    /** The simulator's, which is never stored. */
    assume(leaves: Topology): void {
      const places = Object.entries(leaves).flatMap(([node, own]) => own.map((leaf, rail) => ({ node, rail, leaf })));
      stored = { ...stored, places };
    },
  };
}
