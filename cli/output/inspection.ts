import type { Finding } from '../../shared/finding.ts';
import { isRecord } from '../../shared/formats/json.ts';
import { oneLine } from '../../shared/text.ts';
import { paint, table } from './text.ts';
import { findingLines } from './verdicts.ts';

export interface Inspection {
  file: string;
  /** Null, with `error`, for a file that could not be read. */
  format: string | null;
  summary: object;
  findings: Finding[];
  error?: string;
}

export function inspectionLines({ file, format, summary, findings }: Inspection): string[] {
  if (format === null) return [];
  const entries = Object.entries(summary);
  const isTable = (value: unknown): value is Record<string, unknown>[] =>
    Array.isArray(value) && value.length > 0 && value.every(isRecord);
  const plain = entries.filter(([, value]) => !isTable(value)).map(([key, value]) => [key, cell(value)]);
  const tables = entries.flatMap(([, rows]) =>
    isTable(rows) ? table([Object.keys(rows[0] ?? {}), ...rows.map((row) => Object.values(row).map(cell))]) : [],
  );
  const body = [
    ...table(plain),
    ...tables,
    ...(findings.length > 0
      ? findings.flatMap((finding) => findingLines(finding))
      : [paint('pass', 'Nothing is wrong.')]),
  ];
  return ['', `${oneLine(file)}: ${format}`, ...body.map((line) => `  ${line}`)];
}

function cell(value: unknown): string {
  if (Array.isArray(value)) return value.map(cell).join(', ') || '-';
  return isRecord(value) ? JSON.stringify(value) : String(value ?? '-');
}
