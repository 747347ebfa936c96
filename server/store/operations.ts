import type { Database } from 'better-sqlite3';
import type { Maintenance, Quarantine, Repair, Waiver } from '../../shared/operations.ts';

export function operationTables(db: Database) {
  const documents = <T>(sql: string): T[] =>
    db
      .prepare<[], string>(sql)
      .pluck()
      .all()
      .map((json) => JSON.parse(json));
  const pairs = <T>(sql: string) => db.prepare<[], [string, T]>(sql).raw().all();
  const write = (sql: string, ...values: unknown[]): void => void db.prepare(sql).run(...values);
  const writeEach = (sql: string, rows: Iterable<unknown[]>): void =>
    db.transaction(() => {
      const statement = db.prepare(sql);
      for (const row of rows) statement.run(...row);
    })();

  return {
    /** The oldest first, with those that have expired or were revoked. */
    waivers: () => documents<Waiver>('SELECT json FROM waivers ORDER BY rowid'),
    putWaiver: (waiver: Waiver) =>
      write(
        'INSERT INTO waivers VALUES (?, ?) ON CONFLICT DO UPDATE SET json = excluded.json',
        waiver.id,
        JSON.stringify(waiver),
      ),

    /** Each node's last window, which may be over. */
    maintenance: () =>
      new Map<string, Maintenance>(
        pairs<string>('SELECT node, json FROM maintenance').map(([node, json]) => [node, JSON.parse(json)]),
      ),
    putMaintenance: (nodes: readonly string[], window: Maintenance) =>
      writeEach(
        'REPLACE INTO maintenance VALUES (?, ?)',
        nodes.map((node) => [node, JSON.stringify(window)]),
      ),

    quarantines: () =>
      new Map<string, Quarantine>(
        pairs<string>('SELECT node, json FROM quarantines').map(([node, json]) => [node, JSON.parse(json)]),
      ),
    putQuarantine: (nodes: readonly string[], quarantine: Quarantine | null) =>
      writeEach(
        quarantine ? 'REPLACE INTO quarantines VALUES (?, ?)' : 'DELETE FROM quarantines WHERE node = ?',
        nodes.map((node) => (quarantine ? [node, JSON.stringify(quarantine)] : [node])),
      ),

    /** The oldest first. */
    repairs: () => documents<Repair>('SELECT json FROM repairs ORDER BY id'),
    addRepair: (repair: Repair) =>
      write('INSERT INTO repairs VALUES (NULL, ?, ?)', repair.node, JSON.stringify(repair)),

    sightings: () => new Map(pairs<number>('SELECT node, at_ms FROM sightings')),
    putSightings: (atMsByNode: Map<string, number>) => writeEach('REPLACE INTO sightings VALUES (?, ?)', atMsByNode),

    drains: () => new Map(pairs<string>('SELECT node, run_id FROM drains')),
    addDrain: (node: string, run: string) => write('REPLACE INTO drains VALUES (?, ?)', node, run),
    removeDrain: (node: string) => write('DELETE FROM drains WHERE node = ?', node),
  };
}
