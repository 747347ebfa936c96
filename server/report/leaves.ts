import { isRecord } from '../../shared/formats/json.ts';

/** Each value in nested mappings, as text, by its dotted path. */
export function leavesOf(value: unknown, path = ''): [path: string, text: string][] {
  if (isRecord(value))
    return Object.entries(value).flatMap(([key, inner]) => leavesOf(inner, path ? `${path}.${key}` : key));
  const textOf = (item: unknown) => (typeof item === 'string' ? item : JSON.stringify(item));
  return [[path, Array.isArray(value) ? value.map(textOf).join(', ') : textOf(value)]];
}
