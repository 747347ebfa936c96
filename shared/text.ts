import { stripVTControlCharacters } from 'node:util';

export const plural = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

/** Outside text made safe for a terminal, a log or a drain reason. */
export function oneLine(text: string, maxLength = 400): string {
  const line = stripVTControlCharacters(text)
    .replace(/[\p{Cc}\s]+/gu, ' ')
    .trim();
  return line.length > maxLength ? `${line.slice(0, maxLength - 3)}...` : line;
}
