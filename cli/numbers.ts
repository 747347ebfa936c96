import { InputError } from '../shared/errors.ts';
import { oneLine } from '../shared/text.ts';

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
