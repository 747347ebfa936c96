import { unique } from '../../shared/collections.ts';
import { isRecord } from '../../shared/formats/json.ts';
import type { RunDiff } from '../../shared/reports.ts';

/** Each value in nested mappings, as text, by its dotted path. */
export function leavesOf(value: unknown, path = ''): [path: string, text: string][] {
  if (isRecord(value))
    return Object.entries(value).flatMap(([key, inner]) => leavesOf(inner, path ? `${path}.${key}` : key));
  const textOf = (item: unknown) => (typeof item === 'string' ? item : JSON.stringify(item));
  return [[path, Array.isArray(value) ? value.map(textOf).join(', ') : textOf(value)]];
}

export function changesIn(before: ReadonlyMap<string, string>, after: ReadonlyMap<string, string>): RunDiff['limits'] {
  return unique([...before.keys(), ...after.keys()])
    .filter((what) => before.get(what) !== after.get(what))
    .map((what) => ({ what, before: before.get(what) ?? null, after: after.get(what) ?? null }));
}
