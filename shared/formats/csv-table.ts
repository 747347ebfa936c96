import { parse } from 'csv-parse/sync';
import { messageOf } from '../errors.ts';
import { oneLine } from '../text.ts';

const DELIMITERS = [',', ';', '\t', '|'];
const MAX_ROWS_ABOVE_HEADING = 100;

export interface CsvRow {
  line: number;
  cells: string[];
}

/** The first row that `isHeading` accepts, under whichever separator gives it the most columns, and the rows below it. */
export function findCsvTable(
  text: string,
  isHeading: (cells: string[]) => boolean,
): { heading: CsvRow; rows: CsvRow[] } | { error?: string } {
  const plain = text
    .replace(/\r\n?/g, '\n')
    .replace(/[\ufeff\u200b]/g, '')
    .replaceAll('\x1a', '')
    .replaceAll('\u00a0', ' ');
  let error: string | undefined;
  const tables = DELIMITERS.flatMap((delimiter) => {
    const rows: CsvRow[] = [];
    // A spreadsheet keeps a cell as text with a leading quote, or as ="007".
    const clean = (cell: string) => cell.trim().replace(/^="(.*)"$|^'/, '$1');
    const on_record = (cells: string[], { lines }: { lines: number }) =>
      void rows.push({ line: lines, cells: cells.map(clean) });
    try {
      parse(plain, {
        delimiter,
        record_delimiter: '\n',
        relax_column_count: true,
        relax_quotes: true,
        ltrim: delimiter !== '\t',
        on_record,
      });
    } catch (cause) {
      error ??= oneLine(messageOf(cause));
      return [];
    }
    const at = rows.slice(0, MAX_ROWS_ABOVE_HEADING).findIndex(({ cells }) => isHeading(cells));
    const heading = rows[at];
    return heading ? [{ heading, rows: rows.slice(at + 1) }] : [];
  });
  return tables.sort((a, b) => b.heading.cells.length - a.heading.cells.length)[0] ?? { error };
}
