import { InputError, messageOf } from '../../shared/errors.ts';
import { findCsvTable } from '../../shared/formats/csv-table.ts';
import { expandHostlist } from '../../shared/hostlist.ts';
import { oneLine } from '../../shared/text.ts';
import type { NodePlace } from '../../shared/topology.ts';

const COLUMNS = {
  node: /^(node|host|server)s?( ?names?)?$/,
  rail: /^rail( ?(id|no|number|index))?$/,
  rack: /^(rack|cabinet)( ?(id|name))?$/,
  leaf: /^(leaf|switch|tor|leaf switch)( ?(id|name))?$/,
};

const columnOf = (cells: string[], key: keyof typeof COLUMNS) =>
  cells.findIndex((cell) =>
    COLUMNS[key].test(
      cell
        .toLowerCase()
        .replace(/[^a-z]+/g, ' ')
        .trim(),
    ),
  );

/** A row for each node, or for each of its rails. A node may be a hostlist. Null if no row is such a heading. */
export function readTopologyCsv(text: string, file: string): NodePlace[] | null {
  const table = findCsvTable(
    text,
    (cells) => columnOf(cells, 'node') >= 0 && columnOf(cells, 'leaf') + columnOf(cells, 'rack') > -2,
  );
  if (!('heading' in table)) return null;
  const { heading, rows } = table;
  const places = new Map<string, NodePlace & { line: number }>();

  for (const { line, cells } of rows) {
    const refuse = (why: string) => new InputError(`${file}:${line}: ${why}`);
    const [nodes, rail, rack, leaf] = (['node', 'rail', 'rack', 'leaf'] as const).map(
      (key) => cells[columnOf(heading.cells, key)] || undefined,
    );
    const isNote = cells.filter(Boolean).length <= 1 && /^$|^#|^```|\s|^totals?$/i.test(cells.find(Boolean) ?? '');
    if (isNote || /^totals?$/i.test(nodes ?? '') || cells.join() === heading.cells.join()) continue;
    if (cells.slice(heading.cells.length).some(Boolean))
      throw refuse('it has more cells than the heading; quote any that hold the separator');
    if (!nodes) throw refuse('it names no node');
    if (!rack && !leaf) throw refuse(`it gives ${oneLine(nodes, 80)} neither a rack nor a leaf`);
    const number = rail === undefined ? undefined : Number(/^(?:rail ?)?(\d{1,2})(?:[.,]0+)?$/i.exec(rail)?.[1]);
    if (number !== undefined && !(number < 64))
      throw refuse(`"${oneLine(rail ?? '', 40)}" is not a rail: write a number from 0, or nothing for every rail`);

    for (const node of expandAt(nodes, refuse)) {
      const earlier = places.get(`${node} ${number}`);
      if (earlier && (earlier.leaf !== leaf || earlier.rack !== rack))
        throw refuse(`line ${earlier.line} puts ${node} elsewhere`);
      places.set(`${node} ${number}`, { node, rail: number, rack, leaf, line });
    }
  }

  const rails = [...places.values()].flatMap(({ rail }) => rail ?? []);
  if (rails.length > 0 && !rails.includes(0))
    throw new InputError(`${file}: no row has rail 0. Rails count from 0, in the order of their ports' PCI addresses`);
  return [...places.values()].map(({ line: _, ...place }) => place);
}

function expandAt(hostlist: string, refuse: (why: string) => Error): string[] {
  try {
    return expandHostlist(hostlist);
  } catch (error) {
    throw refuse(messageOf(error));
  }
}
