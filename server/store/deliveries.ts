import type { Database } from 'better-sqlite3';
import type { Delivery } from '../../shared/delivery.ts';
import type { NodeVerdict } from '../../shared/verdict.ts';
import type { Profile } from '../engine/model/profile.ts';

export type Terms = Omit<Delivery['terms'], 'profile'> & { profile: Profile };

/** A delivery, and what its report needs beside the stored runs. Signing freezes this. */
export interface DeliveryEvidence {
  delivery: Delivery;
  verdicts: NodeVerdict[];
  /** The runs that each node's verdict rests on, the oldest first. */
  runsByNode: Record<string, string[]>;
}

export interface DeliveryRow {
  name: string;
  terms: Terms;
  createdAt: string;
  createdBy: string;
  signedAt: string | null;
}

const SELECT_DELIVERIES =
  'SELECT name, terms_json AS terms, created_at AS createdAt, created_by AS createdBy, signed_at AS signedAt FROM deliveries';

export function deliveryTables(db: Database) {
  const rows = (clause: string, ...values: string[]): DeliveryRow[] =>
    db
      .prepare<string[], Omit<DeliveryRow, 'terms'> & { terms: string }>(`${SELECT_DELIVERIES} ${clause}`)
      .all(...values)
      .map((row) => ({ ...row, terms: JSON.parse(row.terms) }));
  const write = (sql: string, ...values: string[]): void => void db.prepare(sql).run(...values);

  return {
    /** The newest first. */
    all: () => rows('ORDER BY created_at DESC'),
    get: (name: string): DeliveryRow | null => rows('WHERE name = ?', name)[0] ?? null,
    add: ({ name, createdAt, createdBy, terms }: DeliveryRow) =>
      write(
        'INSERT INTO deliveries VALUES (?, ?, ?, NULL, ?, NULL)',
        name,
        createdAt,
        createdBy,
        JSON.stringify(terms),
      ),
    setTerms: (name: string, terms: Terms) =>
      write('UPDATE deliveries SET terms_json = ? WHERE name = ?', JSON.stringify(terms), name),
    remove: (name: string) => write('DELETE FROM deliveries WHERE name = ?', name),

    sign: db.transaction((name: string, at: string, evidence: DeliveryEvidence) => {
      write('UPDATE deliveries SET signed_at = ?, signed_json = ? WHERE name = ?', at, JSON.stringify(evidence), name);
      for (const { id } of evidence.delivery.runs) write('INSERT INTO delivery_runs VALUES (?, ?)', name, id);
    }),

    /** A signed delivery, as it stood then. */
    frozen: (name: string): DeliveryEvidence | null =>
      JSON.parse(
        db.prepare<[string], string | null>('SELECT signed_json FROM deliveries WHERE name = ?').pluck().get(name) ??
          'null',
      ),
  };
}
