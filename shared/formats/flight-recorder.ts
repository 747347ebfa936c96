import { type JobEvidence, noEvidence } from './job-suspects.ts';
import { findJson, integerAt, isRecord, listAt, stringAt, valueAt } from './json.ts';
import { maxOf, toInteger } from './scan.ts';

/** One rank's dump of PyTorch's flight recorder. */
export interface FlightRecord {
  collectives: number;
  /** The first that it had not finished, in any of its process groups. */
  waitsIn: string | null;
  ranks: number;
}

/** From its pickle or its JSON, which hold the same. */
export function flightRecordIn(dump: unknown): FlightRecord | null {
  if (stringAt(dump, 'version') === null || !isRecord(valueAt(dump, 'pg_config'))) return null;
  const groupsIn = (key: string) => Object.values(valueAt(dump, key) ?? {});
  const entries = listAt(dump, 'entries');
  const open = entries.find((entry) => stringAt(entry, 'state') !== 'completed' && valueAt(entry, 'retired') !== true);
  const isWaiting = groupsIn('pg_status').some(
    (group) =>
      (integerAt(group, 'last_enqueued_collective') ?? 0) >
      Math.max(0, integerAt(group, 'last_completed_collective') ?? 0),
  );
  const members = groupsIn('pg_config').map((group) => stringAt(group, 'ranks')?.match(/\d{1,7}/g)?.length ?? 0);
  const name = open ? `${stringAt(open, 'profiling_name')} ${integerAt(open, 'collective_seq_id') ?? ''}` : null;
  return {
    collectives: entries.length,
    waitsIn: name?.trim().slice(0, 100) ?? (isWaiting ? 'a collective' : null),
    ranks: maxOf(members) ?? 0,
  };
}

export const isFlightJson = (text: string): boolean => text.includes('"pg_config"');

export function parseFlightJson(text: string): FlightRecord | null {
  const [document] = findJson(text);
  return document && !document.truncated ? flightRecordIn(document.value) : null;
}

/** A dump does not say whose it is. PyTorch ends the file's name with the rank. */
export function evidenceOfFlight({ waitsIn, ranks }: FlightRecord, file: string): JobEvidence {
  const rank = toInteger(/(?<!\d)(\d{1,7})(?:\.[a-z]+)*$/.exec(file)?.[1]);
  return {
    ...noEvidence(),
    rankCount: ranks,
    waiting: new Map(rank === null ? [] : [[rank, waitsIn !== null]]),
    said: waitsIn ? [{ id: 'stuck', rank, host: null, line: `it had not finished ${waitsIn}` }] : [],
  };
}
