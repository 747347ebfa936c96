import type { z } from 'zod';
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
