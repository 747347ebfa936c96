import type { NcclTestsPlacement, NcclTestsRow } from '../facts/nccl-tests.ts';
import { toInteger, toNumber, wordsOf } from './scan.ts';

/** What a table's header says of its rows. */
export interface Columns {
  redop: boolean;
  root: boolean;
  /** Cells for each placement, and which of them holds the result of the check. */
  width: number;
  checkAt: number;
  /** The old layout gives the largest difference, and the new one a count. */
  countsWrong: boolean;
  usPerUnit: number;
}

export function readColumns(line: string): Columns | null {
  if (!/^\s*#\s+(?:size\s+count|bytes\s+N)\s+type\s/.test(line)) return null;
  const names = wordsOf(line);
  const first = names.indexOf('algbw');
  const width = names.lastIndexOf('algbw') - first;
  const checkAt = names.findIndex((name) => /^(?:#wrong|error|res)$/.test(name)) - first + 1;
  if (width < 4 || checkAt < 3) return null;
  return {
    redop: names.includes('redop') || names.includes('op'),
    root: names.includes('root'),
    width,
    checkAt,
    countsWrong: names.includes('#wrong'),
    usPerUnit: names.includes('bytes') ? 1000 : 1,
  };
}

const ROW_START = /^\s*\d{1,15}\s+\d{1,15}\s+(?:u?int\d{0,2}|half|b?float\d{0,2}|double|char|f(?:p)?8\w{0,8})(?:\s|$)/;
const CELLS = /^(?:[\s\d.e+:-]|N\/A|nan|inf)+$/;

/** For a table whose header was not saved. Only the old layout prints its check as 0e+00 or 2e-07. */
function guessColumns(cells: string[]): Columns | null {
  if (![8, 9, 16, 17].includes(cells.length)) return null;
  const countsWrong = !/^\de[-+]\d\d$/.test(cells.at(-1) ?? '');
  return {
    redop: false,
    root: cells.length % 2 === 1,
    width: cells.length >> 1,
    checkAt: 3,
    countsWrong,
    usPerUnit: 1,
  };
}

function readRow(line: string, known: Columns | null): NcclTestsRow | null {
  const [size, count, type = '', ...rest] = wordsOf(line.replace(/\d{4}-\d\d-\d\d \d\d:\d\d:\d\d/, ''));
  const redop = /^[a-z]/.test(rest[0] ?? '') ? rest.shift() : undefined;
  const columns = known ?? guessColumns(rest);
  if (!columns) return null;
  const root = columns.root ? toInteger(rest.shift()) : null;
  const outOfPlace = readPlacement(rest.slice(0, columns.width), columns);
  const inPlace = readPlacement(rest.slice(columns.width), columns);
  if (!outOfPlace || !inPlace || (columns.root && root === null)) return null;
  return {
    sizeBytes: Number(size),
    count: Number(count),
    type,
    redop: redop === undefined || redop === 'none' ? null : redop,
    root: root === null || root < 0 ? null : root,
    outOfPlace,
    inPlace,
  };
}

function readPlacement(cells: string[], columns: Columns): NcclTestsPlacement | null {
  const [time = null, algbwGBps = null, busbwGBps = null] = cells.map(toNumber);
  if (cells.length < columns.width || time === null || algbwGBps === null || busbwGBps === null) return null;
  const timeUs = time * columns.usPerUnit;
  if (!Number.isFinite(timeUs)) return null;
  const check = toNumber(cells[columns.checkAt]);
  return {
    timeUs,
    algbwGBps,
    busbwGBps,
    wrong: columns.countsWrong ? check : null,
    maxError: columns.countsWrong ? null : check,
  };
}

const NCCL_MESSAGE = /:\d{1,10}:\d{1,10} (?:\[\d{1,4}\] |NCCL )/;
const MAX_HOST_LENGTH = 100;
const MAX_ROW_LENGTH = 400;

/**
 * A reader for one file's lines, in order. A row is printed in three parts with the collective running between
 * them, so NCCL's messages land inside it, with no space before their host name, which may start with digits.
 */
export function createRowReader(hosts: Set<string>): (line: string, columns: Columns | null) => NcclTestsRow | null {
  let pending = '';

  function withoutMessage(line: string): string {
    const at = line.search(NCCL_MESSAGE);
    if (at < 0) return line.replace(/NCCL version .*/, '');
    const before = line.slice(0, at);
    const stamp = before.search(/\[\d{4}-\d\d-\d\d[ T]/);
    if (stamp >= 0) return before.slice(0, stamp);
    const wordAt = before.lastIndexOf(' ') + 1;
    if (before.slice(0, wordAt).trim() === '') {
      hosts.add(before.trim());
      return '';
    }
    for (let from = Math.max(wordAt, at - MAX_HOST_LENGTH); from < at; from++) {
      if (hosts.has(before.slice(from))) return before.slice(0, from);
    }
    return before.slice(0, wordAt) + (/^(?:N\/A|[-\d.]*)/.exec(before.slice(wordAt))?.[0] ?? '');
  }

  return (line, columns) => {
    const part = withoutMessage(line);
    if (ROW_START.test(part)) pending = part;
    else if (pending !== '' && pending.length < MAX_ROW_LENGTH && CELLS.test(part)) pending += ` ${part}`;
    else return null;
    const row = readRow(pending, columns);
    if (row) pending = '';
    return row;
  };
}
