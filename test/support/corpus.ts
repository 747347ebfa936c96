import { readFileSync } from 'node:fs';
import { join } from 'node:path';

export interface CorpusEntry {
  file: string;
  format?: string;
  summary?: Record<string, unknown>;
  facts?: Record<string, unknown>;
}

/** Real tool output that may not be copied into the project. Tests of it are skipped without the variable. */
const folder = process.env.GPUGATE_CORPUS ?? '';

export const hasCorpus = folder !== '';

export const corpusPath = (entry: CorpusEntry): string => join(folder, entry.file);

export const corpusText = (entry: CorpusEntry): string => readFileSync(corpusPath(entry), 'utf8');

export const corpusEntries = (): CorpusEntry[] =>
  hasCorpus ? JSON.parse(readFileSync(join(folder, 'index.json'), 'utf8')) : [];

/** Where `actual` lacks a value of `expected`. It may have more keys, and its numbers may be off by 0.1%. */
export function mismatches(actual: unknown, expected: unknown, path = '$'): string[] {
  const differs = [`${path}: ${JSON.stringify(actual)} is not ${JSON.stringify(expected)}`];
  if (typeof expected === 'number' && typeof actual === 'number') {
    return Math.abs(actual - expected) <= Math.abs(expected) * 0.001 ? [] : differs;
  }
  if (typeof expected !== 'object' || expected === null) return actual === expected ? [] : differs;
  if (typeof actual !== 'object' || actual === null) return differs;
  if (Array.isArray(expected) && !(Array.isArray(actual) && actual.length === expected.length)) return differs;
  return Object.entries(expected).flatMap(([key, value]) =>
    mismatches(Reflect.get(actual, key), value, `${path}.${key}`),
  );
}
