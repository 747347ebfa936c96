// Which of a topology CSV's columns mean what.

import { oneLine } from '../../shared/text.ts';

/** The likeliest first: where there is a leaf, the ToR or the switch beside it is another network's. */
const HEADINGS = {
  node: [/^(node|host|server)s? ?names?$/, /^(node|host)s?$/, /^servers?$/],
  rail: [/^rail( ?(id|no|number|index))?$/],
  rack: [/^rack ?name$/, /^rack$/, /^rack ?id$/, /^cabinet( ?(id|name))?$/],
  leaf: [
    /^(fabric )?leaf( ?switch)?( ?name)?$/,
    /^(fabric )?leaf( ?switch)? ?id$/,
    /^fabric (switch|tor)( ?(id|name))?$/,
    /^(switch|tor|tor switch)( ?name)?$/,
    /^(switch|tor|tor switch) ?id$/,
  ],
};
const FABRIC_WORDS = /\b(ib|infini ?band|roce|rdma|compute|back ?end|gpu|fabric)\b/g;
const PLACE_WORDS = /leaf|leaves|switch|\btor\b|\brack|cabinet|^rail \d+$/;

export interface Columns {
  node: number;
  rail?: number;
  rack?: number;
  /** One for every rail or for the row's own, or one for each rail that the headings number. */
  leaves: { column: number; rail?: number }[];
  /** What the reader of the result should know. */
  notes: string[];
}

const wordsOf = (heading: string) =>
  heading
    .toLowerCase()
    .replace(/\d+/g, ' $& ')
    .replace(/[^a-z\d]+/g, ' ')
    .trim();

/** "IB leaf (rail 3)" is the "fabric leaf" of number 3, and a column "Rail 3" holds that rail's leaf. */
function meaningOf(heading: string): { words: string; number?: number } {
  const all = wordsOf(heading);
  const [digits, ...others] = all.match(/\d+/g) ?? [];
  if (others.length > 0) return { words: all };
  const unnumbered = all.replace(/(\brail )?\d+/, ' ');
  const bare = wordsOf(unnumbered.replace(FABRIC_WORDS, ' '));
  const isOfFabric = bare !== wordsOf(unnumbered);
  if (digits !== undefined && bare === '' && all.includes('rail')) return { words: 'leaf', number: Number(digits) };
  return {
    words: isOfFabric && /^(leaf|switch|tor)/.test(bare) ? `fabric ${bare}` : bare,
    number: digits === undefined ? undefined : Number(digits),
  };
}

const has = (cells: string[], key: keyof typeof HEADINGS) =>
  cells.some((cell) => HEADINGS[key].some((pattern) => pattern.test(meaningOf(cell).words)));

export const isClearHeading = (cells: string[]): boolean =>
  has(cells, 'node') && (has(cells, 'leaf') || has(cells, 'rack'));

/** Worth a message that names its columns, where no row is a clear heading. */
export const isLikeHeading = (cells: string[]): boolean =>
  has(cells, 'node') && cells.some((cell) => PLACE_WORDS.test(wordsOf(cell)));

export function columnsIn(heading: string[], refuse: (why: string) => Error): Columns {
  const meanings = heading.map((cell, column) => ({ column, ...meaningOf(cell) }));
  const named = (columns: { column: number }[]) =>
    oneLine(columns.map(({ column }) => `"${oneLine(heading[column] ?? '', 40)}"`).join(', '));
  const likeliest = (key: keyof typeof HEADINGS) =>
    HEADINGS[key].map((pattern) => meanings.filter(({ words }) => pattern.test(words))).find(({ length }) => length) ??
    [];
  const ambiguous = (columns: { column: number }[], what: string) =>
    refuse(`the columns ${named(columns)} could each be the ${what}: keep one, and rename or delete the others`);
  const only = (key: keyof typeof HEADINGS) => {
    const found = likeliest(key);
    if (found.length > 1) throw ambiguous(found, key);
    return found[0]?.column;
  };
  const [node = 0, rail, rack] = [only('node'), only('rail'), only('rack')];

  const found = likeliest('leaf');
  const numbers = new Set(found.flatMap(({ number }) => number ?? []));
  const isByRail = found.length > 1;
  if (isByRail && (numbers.size < found.length || rail !== undefined)) throw ambiguous(found, 'leaf');
  if (isByRail && (!numbers.has(0) || found.some(({ number = 0 }) => number > 63)))
    throw refuse(
      `the columns ${named(found)} do not number the rails from 0 to at most 63. Rails count from 0, in the order of their ports' PCI addresses`,
    );

  const used = new Set([node, rail, rack, ...found.map(({ column }) => column)]);
  const ignored = meanings.filter(({ column }) => heading[column] && !used.has(column));
  if (found.length === 0 && rack === undefined)
    throw refuse(
      `none of ${named(ignored)} is clearly the fabric's leaf or the rack: name that column "leaf" or "rack"`,
    );
  return {
    node,
    rail,
    rack,
    leaves: found.map(({ column, number }) => ({ column, rail: isByRail ? number : undefined })),
    notes: [
      ...(isByRail ? [`${named(found)} are read as the leaves of rails ${[...numbers].join(', ')}`] : []),
      ...(numbers.size === 1 && rail === undefined ? [`${named(found)} is read as the leaf of every rail`] : []),
      ...(ignored.length > 0 ? [`ignored: ${named(ignored)}`] : []),
    ],
  };
}
