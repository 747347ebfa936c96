// csv-parse builds an Error for each row whose length differs from the first one's, which takes minutes over a sheet's
// empty rows, and lets a stray quote swallow the rows below it. So the cells are split here.

import { stripVTControlCharacters } from 'node:util';
import { isGarbled, NOT_UNICODE, oneLine } from '../text.ts';

const DELIMITERS = [',', ';', '\t', '|'];
const MAX_ROWS_ABOVE_HEADING = 100;
const MAX_LENGTH_TO_HEADING = 200_000;
const MAX_ROWS = 1_000_000;
/** A spreadsheet's own limits. */
const MAX_COLUMNS = 16_384;
const MAX_CELL_LENGTH = 32_767;

export interface CsvRow {
  /** Where it starts. */
  line: number;
  cells: string[];
}

export interface CsvTable {
  heading: CsvRow;
  /** Those below the heading that are not empty. `keyColumn` names what a row is about. */
  rows(keyColumn: number): Iterable<CsvRow>;
}

export type CsvRefusal = (why: string, line?: number) => Error;

/** The first row that `isHeading` accepts, under whichever separator gives it the most columns. Null if there is none. */
export function findCsvTable(
  text: string,
  isHeading: (cells: string[]) => boolean,
  refuse: CsvRefusal,
): CsvTable | null {
  const plain = stripVTControlCharacters(text)
    .replace(/\r\n?/g, '\n')
    .replace(/[\0\ufeff\u200b]/g, '')
    .replaceAll('\x1a', '')
    .replaceAll('\u00a0', ' ');
  const [found] = DELIMITERS.flatMap((delimiter) => {
    let above = 0;
    let length = 0;
    for (const row of rowsIn(plain, delimiter)) {
      length += row.cells.join('').length;
      if (isOversized(row) || above++ >= MAX_ROWS_ABOVE_HEADING || length > MAX_LENGTH_TO_HEADING) break;
      if (isHeading(row.cells)) return { heading: row, delimiter };
    }
    return [];
  }).sort((a, b) => b.heading.cells.length - a.heading.cells.length);
  if (!found) return null;
  const { heading, delimiter } = found;
  if (heading.cells.some(isGarbled)) throw refuse(NOT_UNICODE, heading.line);

  function* rows(keyColumn: number): Generator<CsvRow> {
    let count = 0;
    for (const row of rowsIn(plain, delimiter)) {
      if (row.line < heading.line) continue;
      const swallowed = swallowedRowIn(row, delimiter, keyColumn);
      if (swallowed !== undefined)
        throw refuse(
          `a quote opens a cell that runs on over "${oneLine(swallowed, 60)}", which looks like a row; remove the stray quote, or put the cell on one line`,
          row.line,
        );
      if (isOversized(row))
        throw refuse(`it has over ${MAX_COLUMNS} cells, or a cell of over ${MAX_CELL_LENGTH} characters`, row.line);
      if (count++ > MAX_ROWS) throw refuse(`it has over ${MAX_ROWS} rows that are not empty`);
      if (row.line > heading.line) yield row;
    }
  }
  return { heading, rows };
}

const isOversized = ({ cells }: CsvRow) =>
  cells.length > MAX_COLUMNS || cells.some((cell) => cell.length > MAX_CELL_LENGTH);

/** `"spare` in one row and `19"` in a later one are good CSV for a single cell, so only its content gives them away. */
function swallowedRowIn({ cells }: CsvRow, delimiter: string, keyColumn: number): string | undefined {
  const isNumbered = /\d/.test(cells[keyColumn] ?? '');
  // Below a merged cell it is empty.
  const isKey = (text?: string) =>
    text === '' || (text !== undefined && !/\s/.test(text) && (!isNumbered || /\d/.test(text)));
  for (const [column, cell] of cells.entries()) {
    if (!cell.includes('\n')) continue;
    const swallowed = cell.split('\n').find((line, at, { length }) => {
      const own = line.split(delimiter).map((each) => each.trim());
      if (own.filter(Boolean).length < 2) return false;
      if (at === 0) return keyColumn > column && isKey(own[keyColumn - column]);
      const after = at === length - 1 ? cells.length - column - 1 : 0;
      return isKey(own[keyColumn]) && own.length + after > column;
    });
    if (swallowed !== undefined) return swallowed;
  }
  return undefined;
}

/** The rows that are not empty. A quote is text unless it opens a cell and its partner ends that cell. */
function* rowsIn(text: string, delimiter: string): Generator<CsvRow> {
  const padding = delimiter === '\t' ? ' ' : ' \t';
  const opening = new RegExp(`[${padding}]*"`, 'y');
  const closing = new RegExp(`"[${padding}]*(?=[${delimiter}\n]|$)`, 'y');
  const plainCell = new RegExp(`[^${delimiter}\n]*`, 'y');
  const blanks = new RegExp(`[${delimiter}${padding}]*`, 'y');
  const endOf = (pattern: RegExp, from: number) => {
    pattern.lastIndex = from;
    return pattern.test(text) ? pattern.lastIndex : -1;
  };

  let line = 1;
  let at = 0;
  function nextCell(): string {
    const from = at;
    const inside = endOf(opening, from);
    let partner = inside < 0 ? -1 : text.indexOf('"', inside);
    while (partner >= 0 && text[partner + 1] === '"') partner = text.indexOf('"', partner + 2);
    at = partner < 0 ? -1 : endOf(closing, partner);
    if (at < 0) {
      at = endOf(plainCell, from);
      return text.slice(from, at);
    }
    for (let each = inside; each < partner; each++) if (text[each] === '\n') line++;
    return text.slice(inside, partner).replaceAll('""', '"');
  }

  for (; at < text.length; at++, line++) {
    const end = endOf(blanks, at);
    if (text[end] === '\n') {
      at = end;
      continue;
    }
    const row: CsvRow = { line, cells: [] };
    for (;;) {
      // A spreadsheet keeps a cell as text with a leading quote, or as ="007".
      const cell = nextCell()
        .trim()
        .replace(/^="(.*)"$|^'/, '$1');
      if (row.cells.push(cell) > MAX_COLUMNS) return yield row;
      if (text[at] !== delimiter) break;
      at++;
    }
    if (row.cells.some(Boolean)) yield row;
  }
}
