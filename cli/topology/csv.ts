import { InputError, messageOf } from '../../shared/errors.ts';
import { findCsvTable } from '../../shared/formats/csv-table.ts';
import { expandWithRepeats } from '../../shared/hostlist.ts';
import { isGarbled, NOT_UNICODE, oneLine } from '../../shared/text.ts';
import { MAX_NAME_LENGTH, MAX_TOPOLOGY_ITEMS, type NodePlace } from '../../shared/topology.ts';
import { columnsIn, isClearHeading, isLikeHeading } from './columns.ts';

type Refuse = (why: string) => Error;

/**
 * A row for each node, or for each of its rails. A node may be a hostlist. Null if no row is such a heading.
 * `note` is told what was left unread.
 */
export function readTopologyCsv(text: string, file: string, note: (text: string) => void): NodePlace[] | null {
  const refusal = (why: string, line?: number) => new InputError(`${file}${line ? `:${line}` : ''}: ${why}`);
  const table = findCsvTable(text, isClearHeading, refusal) ?? findCsvTable(text, isLikeHeading, refusal);
  if (!table) return null;
  const { heading } = table;
  const columns = columnsIn(heading.cells, (why) => refusal(why, heading.line));
  const places = new Map<string, NodePlace & { line: number }>();
  const remarks: number[] = [];
  let stated = 0;

  for (const { line, cells } of table.rows(columns.node)) {
    const refuse = (why: string) => refusal(why, line);
    const at = (column = -1) => cells[column] || undefined;
    const [first = '', ...others] = cells.filter(Boolean);
    if (others.length === 0 && /^#|^```|^totals?$/i.test(first)) continue;
    if (
      /^totals?$/i.test(at(columns.node) ?? '') ||
      cells.every((cell, column) => cell === (heading.cells[column] ?? ''))
    )
      continue;
    if (others.length === 0 && /\s/.test(first)) {
      remarks.push(line);
      continue;
    }
    if (cells.slice(heading.cells.length).some(Boolean))
      throw refuse('it has more cells than the heading; quote any that hold the separator');
    const nodes = nodesIn(at(columns.node), refuse);
    const rail = railIn(at(columns.rail), refuse);
    const rack = nameIn(at(columns.rack), refuse);
    const leaves = columns.leaves.flatMap((each) => {
      const leaf = nameIn(at(each.column), refuse);
      return leaf ? { rail: each.rail ?? rail, leaf } : [];
    });
    if (!rack && leaves.length === 0)
      throw refuse(`it gives ${oneLine(at(columns.node) ?? '', 80)} neither a rack nor a leaf`);

    for (const end of leaves.length > 0 ? leaves : [{ rail, leaf: undefined }]) {
      stated += nodes.length;
      if (stated > MAX_TOPOLOGY_ITEMS) throw refuse(`the file has over ${MAX_TOPOLOGY_ITEMS} places`);
      for (const node of nodes) {
        const earlier = places.get(`${node} ${end.rail}`);
        if (earlier && (earlier.leaf !== end.leaf || earlier.rack !== rack))
          throw refuse(`line ${earlier.line} puts ${node} elsewhere`);
        places.set(`${node} ${end.rail}`, { node, rail: end.rail, rack, leaf: end.leaf, line });
      }
    }
  }

  const rails = [...places.values()].flatMap(({ rail }) => rail ?? []);
  if (rails.length > 0 && !rails.includes(0))
    throw refusal("no row has rail 0. Rails count from 0, in the order of their ports' PCI addresses");
  for (const each of columns.notes) note(`${file}:${heading.line}: ${each}`);
  if (remarks.length > 0)
    note(`${file}: ignored as remarks, since they have one cell: line ${oneLine(remarks.join(', '), 200)}`);
  return [...places.values()].map(({ line: _, ...place }) => place);
}

function nodesIn(cell: string | undefined, refuse: Refuse): string[] {
  if (!cell) throw refuse('it names no node');
  if (isGarbled(cell)) throw refuse(NOT_UNICODE);
  let nodes: string[];
  try {
    nodes = expandWithRepeats(cell);
  } catch (error) {
    throw refuse(messageOf(error));
  }
  // A hostlist may have spaces for commas, but "gpu 01" and "gpu01 spare" are not two nodes.
  if (/[^,\s]\s+[^,\s]/.test(cell) && !nodes.every((node) => /[a-z]/i.test(node) && /\d/.test(node)))
    throw refuse(`"${oneLine(cell, 80)}" has a space: a node's name has none, and several names take commas`);
  return nodes;
}

function railIn(cell: string | undefined, refuse: Refuse): number | undefined {
  if (cell === undefined) return undefined;
  const rail = Number(/^(?:rail ?)?(\d{1,2})(?:[.,]0+)?$/i.exec(cell.normalize('NFKC'))?.[1]);
  if (rail < 64) return rail;
  throw refuse(`"${oneLine(cell, 40)}" is not a rail: write a number from 0, or nothing for every rail`);
}

/** A rack's or a leaf's. Nodes that all say "n/a" do not share a switch of that name. */
function nameIn(cell: string | undefined, refuse: Refuse): string | undefined {
  if (cell === undefined || /^(n\/?a|nan|none|null|unknown|tb[acd]|[-–—?]+)$/i.test(cell)) return undefined;
  if (isGarbled(cell)) throw refuse(NOT_UNICODE);
  if (cell.startsWith('"')) throw refuse(`the quote in ${oneLine(cell, 40)} is never closed`);
  if (/^#(N\/A|[A-Z\d/]+[!?])$/.test(cell)) throw refuse(`the spreadsheet has left "${cell}" in place of a name`);
  if (cell.length > MAX_NAME_LENGTH) throw refuse(`"${oneLine(cell, 40)}" is over ${MAX_NAME_LENGTH} characters long`);
  return oneLine(cell);
}
