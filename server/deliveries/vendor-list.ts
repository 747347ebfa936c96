import type { ListedSerial } from '../../shared/delivery.ts';
import { InputError } from '../../shared/errors.ts';
import { type CsvRow, findCsvTable } from '../../shared/formats/csv-table.ts';
import { MAX_HOSTS, NODE_NAME, NODE_NAME_RULE } from '../../shared/hostlist.ts';
import { oneLine } from '../../shared/text.ts';
import { holdsSerials, kindNamedBy, serialKey, serialsIn, wordsOf } from './serial-cells.ts';

/** The likeliest first, since a list may have both a host name and a product's. */
const NODE_HEADINGS = [
  /^(host|node) ?names?$|主机名|节点名/,
  /^(host|node|fqdn)s?$|^节点$/,
  /^((server|machine|system) )?name$|^(server|machine)$/,
];
const PART_HEADING = /^((part|component|item|device)( type)?|type|kind)$/;
const TOTAL_ROW = /^((grand |sub ?)?totals?|sum|count|合计|总计)(\s|:|$)/i;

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
  const serialColumns = words.flatMap((each, column) => (holdsSerials(each) ? [column] : []));
  const partColumn = words.findIndex((each) => PART_HEADING.test(each));
  const isRowPerPart = partColumn >= 0 || serialColumns.length === 1;

  const nodes = new Map<string, VendorList['nodes'][number]>();
  const owners = new Map<string, string>();
  // With no column of serials, one of the others may be it, under a heading that we do not know.
  const others = heading.cells.filter((cell, column) => cell && column !== nodeColumn).map((cell) => oneLine(cell, 60));
  const unchecked = new Set(serialColumns.length === 0 ? others : []);
  let node: VendorList['nodes'][number] | undefined;

  for (const { line, cells } of rows) {
    const refuse = (why: string) => refusal(why, line);
    const name = cells[nodeColumn] ?? '';
    if (
      isNoData(cells, heading.cells, serialColumns) ||
      (name === '' && serialColumns.every((column) => !cells[column]))
    )
      continue;
    if (cells.slice(heading.cells.length).some(Boolean))
      throw refuse('it has more cells than the heading; quote any that hold the separator');
    // Merged cells are saved with the name in their first row only.
    if (name !== '' || !node || !isRowPerPart) {
      if (!NODE_NAME.test(name))
        throw refuse(name ? `"${oneLine(name, 80)}" is not a name: ${NODE_NAME_RULE}` : 'it names no node');
      node = nodes.get(name.toLowerCase()) ?? { name, serials: [] };
      nodes.set(name.toLowerCase(), node);
    }

    for (const column of serialColumns) {
      const part = kindNamedBy(words[column] ?? '') === 'any' && cells[partColumn];
      const kind = kindNamedBy(part ? wordsOf(part) : (words[column] ?? ''));
      if (kind === null) {
        if (cells[column]) unchecked.add(oneLine(part || (heading.cells[column] ?? ''), 60));
        continue;
      }
      for (const value of serialsIn(cells[column] ?? '', refuse)) {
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
  if (nodes.size > MAX_HOSTS) throw refusal(`it has more than ${MAX_HOSTS} nodes`);
  return { nodes: [...nodes.values()], uncheckedSerials: [...unchecked] };
}

/** Empty rows, repeated headings, totals and notes. A mistyped name is none of these, and is refused. */
function isNoData(cells: string[], heading: string[], serialColumns: number[]): boolean {
  const filled = cells.filter(Boolean);
  const [first = ''] = filled;
  // #REF! and its like are a spreadsheet's errors, and stand where data was.
  const looksLikeNote = /^(#(?![A-Z\d/]+[!?]?$)|```)/.test(first) || first.split(/\s+/).length >= 3;
  const isNote = filled.length === 1 && looksLikeNote && !serialColumns.includes(cells.indexOf(first));
  return (
    filled.length === 0 ||
    isNote ||
    TOTAL_ROW.test(first) ||
    cells.every((cell, column) => cell === (heading[column] ?? ''))
  );
}

function nodeColumnIn(cells: string[]): number | undefined {
  return NODE_HEADINGS.map((pattern) => cells.findIndex((cell) => pattern.test(wordsOf(cell)))).find(
    (column) => column >= 0,
  );
}

/** A row that names both nodes and serials is the heading, even below one such as "Name: our order". */
function tableIn(text: string): { heading: CsvRow; rows: CsvRow[]; nodeColumn: number } {
  const namesNodes = (cells: string[]) => nodeColumnIn(cells) !== undefined;
  const withSerials = findCsvTable(text, (cells) => namesNodes(cells) && cells.map(wordsOf).some(holdsSerials));
  const table = 'heading' in withSerials ? withSerials : findCsvTable(text, namesNodes);
  if (!('heading' in table))
    throw refusal(table.error ?? 'no row has a heading such as "node" or "hostname"; save it as CSV, with one');
  return { ...table, nodeColumn: nodeColumnIn(table.heading.cells) ?? 0 };
}
