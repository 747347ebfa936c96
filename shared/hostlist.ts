import { groupBy, naturalOrder, unique } from './collections.ts';
import { InputError } from './errors.ts';
import { oneLine } from './text.ts';

export const MAX_HOSTS = 65_536;
export const NODE_NAME = /^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$/;
export const NODE_NAME_RULE = 'a node name has up to 63 letters, digits, dots, dashes and underscores';

/** Expands a Slurm hostlist such as `gpu[01-04,9],r[1-2]n[1-2]-ib`, in order and without repeats. */
export const expandHostlist = (hostlist: string): string[] => unique(expandWithRepeats(hostlist));

/** For a file of many hostlists, whose cost goes by every name that they spell. */
export function expandWithRepeats(hostlist: string): string[] {
  const refuse = (why: string) => new InputError(`bad hostlist "${oneLine(hostlist, 80)}": ${why}`);
  const names: string[] = [];
  for (const term of splitTerms(hostlist, refuse)) {
    let expanded = [''];
    // What all the names end in, so far.
    let tail = '';
    for (const [index, piece] of term.split(/[[\]]/).entries()) {
      const endings = index % 2 === 0 ? [piece] : expandRanges(piece, refuse);
      if (names.length + expanded.length * endings.length > MAX_HOSTS) throw refuse(`more than ${MAX_HOSTS} nodes`);
      if (endings.length > 1) expanded = expanded.flatMap((start) => endings.map((ending) => start + tail + ending));
      tail = endings.length > 1 ? '' : tail + endings[0];
      if ((expanded[0] ?? '').length + tail.length > 63) throw refuse(NODE_NAME_RULE);
    }
    for (const start of expanded) {
      const name = start + tail;
      if (!NODE_NAME.test(name)) throw refuse(`"${oneLine(name, 80)}" is not a name: ${NODE_NAME_RULE}`);
      names.push(name);
    }
  }
  if (names.length === 0) throw refuse('it names no node');
  return names;
}

function splitTerms(hostlist: string, refuse: (why: string) => Error): string[] {
  const terms: string[] = [];
  let term = '';
  let open = false;
  for (const char of hostlist) {
    if (char === '[' && open) throw refuse('brackets cannot nest');
    if (char === ']' && !open) throw refuse('"]" has no opening bracket');
    if (char === '[' || char === ']') open = !open;
    if (!open && /[,\s]/.test(char)) {
      terms.push(term);
      term = '';
    } else {
      term += char;
    }
  }
  if (open) throw refuse('"[" is never closed');
  return [...terms, term].filter(Boolean);
}

function expandRanges(ranges: string, refuse: (why: string) => Error): string[] {
  const numbers: string[] = [];
  for (const text of ranges.split(',')) {
    const [, low, high = low] = /^(\d{1,15})(?:-(\d{1,15}))?$/.exec(text.trim()) ?? [];
    if (low === undefined) throw refuse(`"${oneLine(text, 40)}" is not a number or a range`);
    if (Number(high) < Number(low)) throw refuse(`the range ${text} runs backwards`);
    if (numbers.length + Number(high) - Number(low) >= MAX_HOSTS) throw refuse(`more than ${MAX_HOSTS} nodes`);
    for (let n = Number(low); n <= Number(high); n++) numbers.push(String(n).padStart(low.length, '0'));
  }
  return numbers;
}

/** The reverse of expandHostlist, on each name's last number. */
export function compressHostlist(names: Iterable<string>): string {
  const split = unique(names)
    .sort(naturalOrder)
    .map((name) => {
      const [, prefix = name, digits = '', suffix = ''] = /^(.*?)(\d{1,15})(\D*)$/.exec(name) ?? [];
      return { name, digits, pattern: digits ? `${prefix}[]${suffix}` : name };
    });
  return [...groupBy(split, (item) => item.pattern)]
    .map(([pattern, items]) =>
      items.length === 1 ? items[0]?.name : pattern.replace('[]', `[${joinRanges(items.map((item) => item.digits))}]`),
    )
    .join(',');
}

function joinRanges(numbers: string[]): string {
  const ranges: { low: string; high: string }[] = [];
  for (const digits of numbers) {
    const last = ranges.at(-1);
    if (last && digits === String(Number(last.high) + 1).padStart(last.low.length, '0')) last.high = digits;
    else ranges.push({ low: digits, high: digits });
  }
  return ranges.map(({ low, high }) => (low === high ? low : `${low}-${high}`)).join(',');
}
