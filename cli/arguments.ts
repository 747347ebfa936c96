import { z } from 'zod';
import { InputError } from '../shared/errors.ts';
import { oneLine } from '../shared/text.ts';

const UNIT_SECONDS: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86_400 };

export function parseChoice<T extends string>(flag: string, schema: z.ZodEnum<Record<string, T>>, text: string): T {
  const choice = schema.safeParse(text);
  if (!choice.success)
    throw new InputError(`${flag} must be one of ${schema.options.join(', ')}, not "${oneLine(text, 40)}"`);
  return choice.data;
}

export function parseDurationSeconds(flag: string, text: string): number {
  const [, count, unit = ''] = /^([1-9]\d{0,8})([smhd])$/.exec(text) ?? [];
  const unitSeconds = UNIT_SECONDS[unit];
  if (unitSeconds === undefined)
    throw new InputError(`${flag} needs a whole number and a unit, such as 30m, 12h or 90d`);
  return Number(count) * unitSeconds;
}

export function parsePositive(flag: string, text: string, example: string): number {
  if (!/^\d{1,9}(\.\d+)?$/.test(text) || Number(text) === 0)
    throw new InputError(`${flag} needs a number above 0, such as ${example}, not "${oneLine(text, 40)}"`);
  return Number(text);
}

export function parseCount(flag: string, text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text))
    throw new InputError(`${flag} needs a whole number above 0, not "${oneLine(text, 40)}"`);
  return Number(text);
}

const MOMENT = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)? ?(Z|[+-]\d\d:\d\d)?)?$/;

/** A duration from now, or a date and time: local unless it names its zone. A date alone is all of that day. */
export function parseMoment(flag: string, text: string, nowMs = Date.now(), edge: 'start' | 'end' = 'end'): string {
  const [sign, edgeOfDay] = edge === 'end' ? [1, '23:59:59'] : [-1, '00:00:00'];
  const [, date, time, seconds = ':00', zone = ''] = MOMENT.exec(text.trim()) ?? [];
  const atMs = /^\d+[smhd]$/.test(text)
    ? nowMs + sign * parseDurationSeconds(flag, text) * 1000
    : z.iso.date().safeParse(date).success && Date.parse(`${date}T${time ? time + seconds + zone : edgeOfDay}`);
  if (!atMs || !(new Date(atMs).getUTCFullYear() <= 9999)) {
    throw new InputError(
      `${flag} needs a duration such as 4h or 30d, or a time such as 2027-03-01 or "2027-03-01 18:00", not "${oneLine(text, 40)}"`,
    );
  }
  return new Date(atMs).toISOString();
}
