import type { Verdicts } from '../facts/saved-tools.ts';
import { nodeSchema } from '../verdict.ts';
import { findJson, listAt, valueAt } from './json.ts';

export const isVerdicts = (text: string): boolean => ['"unmeasured"', '"gate"'].every((key) => text.includes(key));

/** Reads gpugate's own `check --json`, `status --json` and `run --json`. Null if any of it is cut off. */
export function parseVerdicts(text: string): Verdicts | null {
  const documents = findJson(text);
  const listed = documents.flatMap(({ value }) => (valueAt(value, 'gate') ? [value] : listAt(value, 'nodes')));
  const nodes = nodeSchema.array().min(1).safeParse(listed).data;
  return nodes && documents.every(({ truncated }) => !truncated) ? { nodes } : null;
}

export const summariseVerdicts = ({ nodes }: Verdicts) => ({
  nodes: nodes.map(({ name, status, profile }) => ({ name, status, profile })),
});
