import type { Database } from 'better-sqlite3';
import { HOUR_MS } from '../../shared/units.ts';

/** A smaller error of the clock matters to nothing that lasts for days. */
export const LEAST_JUMP_MS = HOUR_MS / 4;

/** A change of the clock's reading with no time between: a leap, or a spell in which the server was off. */
export interface Jump {
  fromMs: number;
  toMs: number;
}

/** What the server has seen of its clock. */
export interface ClockHistory {
  lastMs: number;
  /** The latest jumps ahead. */
  jumps: Jump[];
  /** A jump back that returned from none of those, so that the clock may now be behind. */
  fall?: Jump;
}

/** Gives the true date of something that has happened, and of the end of something. */
export interface Redating {
  moment(atMs: number): number;
  end(atMs: number): number;
}

/** A token or a waiver keeps its length, so its end moves with its making. */
const REDATE = `
  UPDATE tokens SET created_at_ms = moment(created_at_ms), revoked_at_ms = moment(revoked_at_ms),
    expires_at_ms = expires_at_ms + moment(created_at_ms) - created_at_ms;
  UPDATE revoked_keys SET at_ms = moment(at_ms);
  UPDATE sightings SET at_ms = moment(at_ms);
  UPDATE waivers SET json = json_replace(json,
    '$.createdAt', iso(moment(ms(json ->> 'createdAt'))),
    '$.revokedAt', iso(moment(ms(json ->> 'revokedAt'))),
    '$.expiresAt', iso(ms(json ->> 'expiresAt') + moment(ms(json ->> 'createdAt')) - ms(json ->> 'createdAt')));
  UPDATE maintenance SET json = json_replace(json, '$.until', iso(ending(ms(json ->> 'until'))));
  UPDATE repairs SET json = json_replace(json, '$.at', iso(moment(ms(json ->> 'at'))));
  UPDATE deliveries SET created_at = iso(moment(ms(created_at))) WHERE signed_at IS NULL;
  UPDATE run_summaries SET json = json_replace(json,
    '$.startedAt', iso(moment(ms(json ->> 'startedAt'))),
    '$.endedAt', iso(moment(ms(json ->> 'endedAt'))));`;

export function dateTables(db: Database) {
  const define = <T>(name: string, map: (value: T) => string | bigint) =>
    db.function(name, (value) => (value === null ? null : map(value as T)));
  const whole = (ms: number) => BigInt(Math.round(ms));

  return {
    history: (): ClockHistory | null =>
      JSON.parse(db.prepare<[], string>("SELECT value FROM settings WHERE name = 'clock'").pluck().get() ?? 'null'),
    putHistory: (history: ClockHistory): void =>
      void db.prepare("REPLACE INTO settings VALUES ('clock', ?)").run(JSON.stringify(history)),

    /** Every date that decides something, but for nodes' records. Evidence and logs keep the dates that they were given. */
    redate({ moment, end }: Redating): void {
      define('ms', (text: string) => whole(Date.parse(text)));
      define('iso', (ms: number) => new Date(ms).toISOString());
      define('moment', (ms: number) => whole(moment(ms)));
      define('ending', (ms: number) => whole(end(ms)));
      db.exec(REDATE);
    },
  };
}
