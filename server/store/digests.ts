import type { Database } from 'better-sqlite3';
import type { Digest, Inventory, NodeFigures, RunDigest } from '../engine/model/digest.ts';

export function digestTables(db: Database) {
  const pluck = (sql: string) => db.prepare<string[], string>(sql).pluck();
  const ofRun = pluck("SELECT json_set(json, '$.pairMaps', json(pairs_json)) FROM digests WHERE run_id = ?");
  const exists = pluck('SELECT run_id FROM digests WHERE run_id = ?');
  const section = pluck('SELECT json -> ? FROM digests WHERE run_id = ?');
  const pairs = pluck('SELECT pairs_json FROM digests WHERE run_id = ?');
  const inventory = pluck('SELECT inventory_json FROM node_digests WHERE run_id = ? AND node = ?');
  const figures = pluck('SELECT figures_json FROM node_digests WHERE run_id = ? AND node = ?');
  const parsed = <T>(json: string | undefined): T | null => (json ? JSON.parse(json) : null);

  return {
    has: (runId: string): boolean => exists.get(runId) !== undefined,

    remove: (runId: string): void => void db.prepare('DELETE FROM digests WHERE run_id = ?').run(runId),

    /** The first digest of a run stands. */
    put: db.transaction((runId: string, { run: { pairMaps, ...run }, nodes }: Digest) => {
      const addRun = db.prepare('INSERT OR IGNORE INTO digests VALUES (?, ?, ?)');
      if (addRun.run(runId, JSON.stringify(run), JSON.stringify(pairMaps)).changes === 0) return;
      const add = db.prepare('INSERT INTO node_digests VALUES (?, ?, ?, ?)');
      for (const node of nodes)
        add.run(runId, node.inventory.node, JSON.stringify(node.inventory), JSON.stringify(node.figures));
    }),

    get(runId: string): Digest | null {
      const run = parsed<RunDigest>(ofRun.get(runId));
      const rows = db
        .prepare<[string], { inventory_json: string; figures_json: string }>(
          'SELECT * FROM node_digests WHERE run_id = ?',
        )
        .all(runId);
      const nodes = rows.map((row) => ({
        inventory: JSON.parse(row.inventory_json),
        figures: JSON.parse(row.figures_json),
      }));
      return run && { run, nodes };
    },

    addIfAgreed: (runId: string, gaps: RunDigest['ifAgreed']): void =>
      void db
        .prepare("UPDATE digests SET json = json_set(json, '$.ifAgreed', json(?)) WHERE run_id = ?")
        .run(JSON.stringify(gaps), runId),

    /** One section, without the cost of parsing the pairs. */
    section: <K extends 'profiles' | 'measures' | 'allNodes' | 'groupFigures'>(runId: string, key: K) =>
      parsed<NonNullable<RunDigest[K]>>(section.get(key, runId)) ?? [],
    /** Null where the run has none. */
    optionalSection: <K extends 'everyPair' | 'ifAgreed'>(runId: string, key: K) =>
      parsed<NonNullable<RunDigest[K]>>(section.get(key, runId)),
    pairMapsOf: (runId: string) => parsed<RunDigest['pairMaps']>(pairs.get(runId)) ?? [],
    inventoryOf: (runId: string, node: string) => parsed<Inventory>(inventory.get(runId, node)),
    figuresOf: (runId: string, node: string) => parsed<NodeFigures>(figures.get(runId, node)),
  };
}
