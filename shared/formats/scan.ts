import { oneLine } from '../text.ts';

const MAX_LINE_LENGTH = 2000;
const MAX_MESSAGES = 20;

/** No tool's useful line is longer than the cap, and it bounds what any pattern can cost. */
export const linesOf = (text: string): string[] => text.split('\n').map((line) => line.slice(0, MAX_LINE_LENGTH));

export const wordsOf = (line: string): string[] => line.match(/\S+/g) ?? [];

/** Stricter than Number(), which reads an empty cell as 0. */
export function toNumber(text: string | null | undefined): number | null {
  if (!text || !/^[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?$/i.test(text)) return null;
  return Number.isFinite(Number(text)) ? Number(text) : null;
}

export const toInteger = (text: string | null | undefined): number | null =>
  text && /^(?:-?\d{1,15}|0x[0-9a-f]{1,12})$/i.test(text) ? Number(text) : null;

export const toCounter = (text: string | null | undefined): string | null =>
  text && /^\d{1,20}$/.test(text) ? text : null;

/** The halves of a "name: value" line. */
export function splitField(line: string): [name: string, value: string] {
  const colon = line.indexOf(':');
  return colon < 0 ? ['', ''] : [line.slice(0, colon).trim(), line.slice(colon + 1).trim()];
}

/** Keeps the first few distinct messages, since a thousand ranks may each print their own. */
export function addMessage(messages: string[], line: string): void {
  if (messages.length >= MAX_MESSAGES) return;
  const message = oneLine(line.slice(0, MAX_LINE_LENGTH));
  if (!messages.includes(message)) messages.push(message);
}

/** Null for no values. Spreading into Math.max overflows the stack on a long list. */
export const maxOf = (values: readonly number[]): number | null =>
  values.length === 0 ? null : values.reduce((a, b) => Math.max(a, b));

export const ascending = (values: Iterable<number>): number[] => [...new Set(values)].sort((a, b) => a - b);

const MAX_SHAPES = 100_000;

/**
 * Remembers a test's answer for lines that differ only in their digits, as most of a long log's do. Two hashes of
 * 30 bits tell one shape from another.
 */
export function cachedByShape<T>(test: (line: string) => T): (line: string) => T {
  const known = new Map<number, { second: number; answer: T }>();
  return (line) => {
    let [first, second] = [0, 0];
    for (let at = 0; at < line.length; at++) {
      const code = line.charCodeAt(at);
      if (code >= 0x30 && code <= 0x39) continue;
      first = Math.imul(first ^ code, 0x0100_0193);
      second = (Math.imul(second, 65_599) + code) | 0;
    }
    const entry = known.get(first >> 2);
    if (entry?.second === second >> 2) return entry.answer;
    if (known.size >= MAX_SHAPES) known.clear();
    const answer = test(line);
    known.set(first >> 2, { second: second >> 2, answer });
    return answer;
  };
}

export const splitBefore = (start: RegExp) => (text: string) => text.split(new RegExp(`(?=${start.source})`, 'm'));
