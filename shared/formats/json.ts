import { toNumber } from './scan.ts';

export interface JsonDocument {
  value: unknown;
  /** The text stopped inside it, and the value is what came before. */
  truncated: boolean;
}

/** Every JSON object or array of objects that begins a line, whatever other lines surround it. */
export function findJson(text: string): JsonDocument[] {
  const documents: JsonDocument[] = [];
  const opening = /^[ \t]{0,80}(?=\{\s{0,200}"|\[\s{0,200}[{\]])/gm;
  while (opening.exec(text)) {
    const { source, end, truncated } = delimit(text, opening.lastIndex);
    opening.lastIndex = end;
    const value = tryParseJson(source) ?? tryParseJson(withoutNonNumbers(source));
    if (value !== undefined) documents.push({ value, truncated });
  }
  return documents;
}

/** From an opening bracket to its partner or, failing that, to the last whole value with the brackets closed. */
function delimit(text: string, start: number): { source: string; end: number; truncated: boolean } {
  const closers: string[] = [];
  let whole = start;
  let inString = false;
  let at = start;
  for (; at < text.length; at++) {
    const char = text[at];
    if (inString) {
      if (char === '\n') break;
      if (char === '\\') at++;
      else if (char === '"') inString = false;
    } else if (char === '"') {
      inString = true;
    } else if (char === ',') {
      whole = at;
    } else if (char === '{' || char === '[') {
      closers.push(char === '{' ? '}' : ']');
      whole = at + 1;
    } else if (char === '}' || char === ']') {
      closers.pop();
      whole = at + 1;
      if (closers.length === 0) return { source: text.slice(start, whole), end: whole, truncated: false };
    }
  }
  return { source: text.slice(start, whole) + closers.reverse().join(''), end: at, truncated: true };
}

/** Older iperf3 prints C's nan and inf, which JSON lacks. */
const withoutNonNumbers = (source: string) => source.replace(/(":\s{0,8})-?(?:nan|inf)\b/gi, '$1null');

/** Undefined for what is not JSON. */
export function tryParseJson(source: string): unknown {
  try {
    return JSON.parse(source);
  } catch {
    return undefined;
  }
}

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

export const valueAt = (value: unknown, ...path: string[]): unknown =>
  path.reduce((inner, key) => (isRecord(inner) ? inner[key] : undefined), value);

export function stringAt(value: unknown, ...path: string[]): string | null {
  const found = valueAt(value, ...path);
  return typeof found === 'number' ? String(found) : typeof found === 'string' && found !== '' ? found : null;
}

/** Also reads a number that the tool wrote as a string. */
export const numberAt = (value: unknown, ...path: string[]): number | null => toNumber(stringAt(value, ...path));

export function integerAt(value: unknown, ...path: string[]): number | null {
  const found = numberAt(value, ...path);
  return Number.isSafeInteger(found) ? found : null;
}

/** A lone value counts as a list of one, since tools change between the two from version to version. */
export function listAt(value: unknown, ...path: string[]): unknown[] {
  const found = valueAt(value, ...path);
  if (found === undefined || found === null) return [];
  return Array.isArray(found) ? found : [found];
}

/** Each value in nested mappings, as text, by its dotted path. */
export function leavesOf(value: unknown, path = ''): [path: string, text: string][] {
  if (isRecord(value))
    return Object.entries(value).flatMap(([key, inner]) => leavesOf(inner, path ? `${path}.${key}` : key));
  const textOf = (item: unknown) => (typeof item === 'string' ? item : JSON.stringify(item));
  return [[path, Array.isArray(value) ? value.map(textOf).join(', ') : textOf(value)]];
}
