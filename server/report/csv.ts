import type { Report } from './model.ts';
import { itemsByNode, rowsOfNodes } from './sections.ts';

const COLUMNS = [
  'node',
  'status',
  'accepted',
  'severity',
  'code',
  'part',
  'serial',
  'rail',
  'leaf',
  'farEnd',
  'observed',
  'expected',
  'unit',
  'message',
  'remedy',
  'run',
  'evidence',
  'simulated',
  'whatIfUnder',
] as const;

type Cell = string | number | boolean | null | undefined;

/** A spreadsheet runs text that starts like a formula, even in quotes, unless an apostrophe comes first. */
function cellOf(value: Cell): string {
  if (typeof value !== 'string') return String(value ?? '');
  // Where the separator is a semicolon or a tab, a new cell begins after each of those too.
  const text = value.replace(/[^\P{Cc}\n\t]/gu, ' ').replace(/(^|[;\t\n])(?=[\s"]*[=+\-@＝＋－＠])/g, "$1'");
  return /[",;\t\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** A row for each finding, and one for each node that has none. The fabric's rows name no node. */
export function csvOf(report: Report): string {
  const items = itemsByNode(report);
  const rows = [
    ...rowsOfNodes(report),
    { name: null, status: 'fabric', accepted: undefined, reason: undefined },
  ].flatMap(({ name, status, accepted, reason }) => {
    const own = (items.get(name) ?? []).map((item) => ({ ...item, evidence: item.evidence.join(' | ') }));
    const details = own.length > 0 || name === null ? own : [{ message: reason }];
    return details.map(
      (each): Record<string, Cell | string[]> => ({
        ...each,
        node: name,
        status,
        accepted,
        simulated: report.simulated,
        whatIfUnder: report.judged?.profile,
      }),
    );
  });
  return tableAsCsv(COLUMNS, rows);
}

export function tableAsCsv(columns: readonly string[], rows: readonly Record<string, Cell | string[]>[]): string {
  const lines = rows.map((row) => columns.map((column) => cellOf(row[column] as Cell)).join(','));
  return `${[columns.join(','), ...lines].join('\r\n')}\r\n`;
}
