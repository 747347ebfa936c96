import { z } from 'zod';
import { InputError } from '../shared/errors.ts';
import { oneLine } from '../shared/text.ts';
import { parseDurationSeconds } from './arguments.ts';

const MOMENT = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)? ?(Z|[+-]\d\d:\d\d)?)?$/;

/** A duration from now, or a date and time: local unless it names its zone. A date alone lasts to that day's end. */
export function parseMoment(flag: string, text: string, nowMs = Date.now()): string {
  const [, date, time, seconds = ':00', zone = ''] = MOMENT.exec(text.trim()) ?? [];
  const atMs = /^\d+[smhd]$/.test(text)
    ? nowMs + parseDurationSeconds(flag, text) * 1000
    : z.iso.date().safeParse(date).success && Date.parse(`${date}T${time ? time + seconds + zone : '23:59:59'}`);
  if (!atMs || !(new Date(atMs).getUTCFullYear() <= 9999)) {
    throw new InputError(
      `${flag} needs a duration such as 4h or 30d, or a time such as 2027-03-01 or "2027-03-01 18:00", not "${oneLine(text, 40)}"`,
    );
  }
  return new Date(atMs).toISOString();
}
