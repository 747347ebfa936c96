import type { ListedSerial } from '../../shared/delivery.ts';
import { InputError } from '../../shared/errors.ts';
import { type CsvTable, findCsvTable } from '../../shared/formats/csv-table.ts';
import { MAX_HOSTS, NODE_NAME, NODE_NAME_RULE } from '../../shared/hostlist.ts';
import { isGarbled, NOT_UNICODE, oneLine } from '../../shared/text.ts';
import { holdsSerials, kindNamedBy, serialKey, serialsIn, wordsOf } from './serial-cells.ts';

/** The likeliest first, since a list may have both a host name and a product's. */
const NODE_HEADINGS = [
  /^(host|node) ?names?$|主机名|节点名/,
  /^(host|node|fqdn)s?$|^节点$/,
  /^((server|machine|system) )?name$|^(server|machine)$/,
];
const PART_HEADING = /^((part|component|item|device)( type)?|type|kind)$/;
const TOTAL_ROW = /^((grand |sub ?)?totals?|sum|count|合计|总计)(\s|:|$)/i;
const MAX_SERIALS = 1_000_000;

export interface VendorList {
  nodes: { name: string; serials: ListedSerial[] }[];
  uncheckedSerials: string[];
}

const refusal = (why: string, line?: number) =>
  new InputError(`the vendor's list${line ? `, line ${line}` : ''}: ${why}`);

/** Reads a row for each node with a column for each serial, or a row for each part. */
export function readVendorList(text: string): VendorList {
  const { heading, rows, nodeColumn } = tableIn(text);
  const words = heading.cells.map(wordsOf);
  const serialColumns = new Map(
    words.flatMap((each, column) => (holdsSerials(each) ? [[column, kindNamedBy(each)] as const] : [])),
  );
  const partColumn = words.findIndex((each) => PART_HEADING.test(each));
  const isRowPerPart = partColumn >= 0 || serialColumns.size === 1;

  const nodes = new Map<string, VendorList['nodes'][number]>();
  const owners = new Map<string, string>();
  // With no column of serials, one of the others may be it, under a heading that we do not know.
  const others = heading.cells.filter((cell, column) => cell && column !== nodeColumn).map((cell) => oneLine(cell, 60));
  const unchecked = new Set(serialColumns.size === 0 ? others : []);
  let node: VendorList['nodes'][number] | undefined;
  let serialCount = 0;

  for (const { line, cells } of rows(nodeColumn)) {
    const refuse = (why: string) => refusal(why, line);
    const name = cells[nodeColumn] ?? '';
    const serialCells = [...cells.entries()].filter(([column, cell]) => cell && serialColumns.has(column));
    if (isNoData(cells, heading.cells, serialCells.length > 0) || (name === '' && serialCells.length === 0)) continue;
    // A note in another encoding does no harm.
    if ([name, cells[partColumn] ?? '', ...serialCells.map(([, cell]) => cell)].some(isGarbled))
      throw refuse(NOT_UNICODE);
    if (cells.slice(heading.cells.length).some(Boolean))
      throw refuse('it has more cells than the heading; quote any that hold the separator');
    // Merged cells are saved with the name in their first row only.
    if (name !== '' || !node || !isRowPerPart) {
      if (!NODE_NAME.test(name))
        throw refuse(name ? `"${oneLine(name, 80)}" is not a name: ${NODE_NAME_RULE}` : 'it names no node');
      node = nodes.get(name.toLowerCase()) ?? { name, serials: [] };
      nodes.set(name.toLowerCase(), node);
      if (nodes.size > MAX_HOSTS) throw refusal(`it has more than ${MAX_HOSTS} nodes`);
    }

    const part = cells[partColumn];
    const partKind = part ? kindNamedBy(wordsOf(part.slice(0, 200))) : 'any';
    for (const [column, cell] of serialCells) {
      const isByPart = serialColumns.get(column) === 'any';
      const kind = isByPart ? partKind : serialColumns.get(column);
      if (!kind) {
        unchecked.add(oneLine((isByPart ? part : heading.cells[column]) ?? '', 60));
        continue;
      }
      for (const value of serialsIn(cell, refuse)) {
        if (++serialCount > MAX_SERIALS) throw refusal(`it has more than ${MAX_SERIALS} serials`);
        const owner = owners.get(serialKey(value));
        // Nodes may share a chassis.
        if (owner && owner !== node.name && kind !== 'system')
          throw refuse(`the serial ${value} is listed for both ${owner} and ${node.name}`);
        if (owner !== node.name) node.serials.push({ kind, value });
        owners.set(serialKey(value), node.name);
      }
    }
  }
  if (nodes.size === 0) throw refusal('it has a heading, but no node');
  return { nodes: [...nodes.values()], uncheckedSerials: [...unchecked] };
}

/** Repeated headings, totals and notes. A mistyped name is none of these, and is refused. */
function isNoData(cells: string[], heading: string[], hasSerial: boolean): boolean {
  const filled = cells.filter(Boolean);
  const [first = ''] = filled;
  // #REF! and its like are a spreadsheet's errors, and stand where data was.
  const looksLikeNote = /^(#(?![A-Z\d/]+[!?]?$)|```)/.test(first) || first.split(/\s+/).length >= 3;
  const isNote = filled.length === 1 && looksLikeNote && !hasSerial;
  return isNote || TOTAL_ROW.test(first) || cells.every((cell, column) => cell === (heading[column] ?? ''));
}

function nodeColumnIn(cells: string[]): number | undefined {
  return NODE_HEADINGS.map((pattern) => cells.findIndex((cell) => pattern.test(wordsOf(cell)))).find(
    (column) => column >= 0,
  );
}

/** A row that names both nodes and serials is the heading, even below one such as "Name: our order". */
function tableIn(text: string): CsvTable & { nodeColumn: number } {
  const namesNodes = (cells: string[]) => nodeColumnIn(cells) !== undefined;
  const table =
    findCsvTable(text, (cells) => namesNodes(cells) && cells.map(wordsOf).some(holdsSerials), refusal) ??
    findCsvTable(text, namesNodes, refusal);
  if (!table)
    throw refusal(
      isGarbled(text) ? NOT_UNICODE : 'no row has a heading such as "node" or "hostname"; save it as CSV, with one',
    );
  return { ...table, nodeColumn: nodeColumnIn(table.heading.cells) ?? 0 };
}
