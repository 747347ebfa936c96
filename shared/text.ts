import { stripVTControlCharacters } from 'node:util';

export const plural = (count: number, noun: string): string =>
  `${count} ${noun}${count === 1 ? '' : noun.endsWith('s') ? 'es' : 's'}`;

/** Outside text made safe for a terminal, a log or a drain reason. */
export function oneLine(text: string, maxLength = 400): string {
  const line = stripVTControlCharacters(text)
    .replace(/[\p{Cc}\s]+/gu, ' ')
    .trim();
  return line.length > maxLength ? `${line.slice(0, maxLength - 3)}...` : line;
}

/** Whether decoding met bytes that are not UTF-8. */
export const isGarbled = (text: string): boolean => text.includes('\ufffd');

export const NOT_UNICODE = 'it is in another encoding, such as GBK: save it as UTF-8 (in Excel, as "CSV UTF-8")';

/** Whether the whole text fits a pattern in which * stands for anything. */
export function matchesWildcard(text: string, pattern: string): boolean {
  const [head = '', ...rest] = pattern.split('*');
  const tail = rest.pop();
  if (tail === undefined) return text === pattern;
  let position = text.startsWith(head) ? head.length : -1;
  for (const part of rest) {
    const found = position < 0 ? -1 : text.indexOf(part, position);
    position = found < 0 ? -1 : found + part.length;
  }
  return position >= 0 && text.endsWith(tail) && position <= text.length - tail.length;
}

export const shellQuoted = (word: string): string =>
  /^[\w=:,./+@%^-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

/** Without its name, what befell several nodes reads the same. A longer word that holds the name is left alone. */
export const withoutName = (text: string, node: string): string =>
  text.replace(/[\w.-]*\w/g, (word) => (word === node ? 'the node' : word));
