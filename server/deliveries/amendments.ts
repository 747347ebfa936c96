import { isPresent } from '../../shared/collections.ts';
import type { Amendment } from '../../shared/delivery.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { changesIn, leavesOf } from '../report/leaves.ts';
import type { Terms } from '../store/deliveries.ts';

/** What an amendment changed, for the other party to read in the report. */
export function changesOfTerms(before: Terms, after: Terms): Amendment['changes'] {
  const [was, is] = [before, after].map(({ nodes }) => new Set(nodes.map(({ name }) => name)));
  const itemsOf = ({ nodes, profile, uncheckedSerials: _unchecked, amendments: _amendments, ...rest }: Terms) => {
    const { sources: _sources, ...limits } = profile;
    const inBoth = nodes.filter(({ name }) => was?.has(name) && is?.has(name));
    return new Map([
      ['nodes', compressHostlist(nodes.map(({ name }) => name))],
      ...inBoth.map(
        ({ name, serials }) => [`serials of ${name}`, serials.map(({ value }) => value).join(' ')] as const,
      ),
      ...leavesOf(Object.fromEntries(Object.entries(rest).filter(([, value]) => isPresent(value)))),
      ...leavesOf(limits, 'profile'),
    ]);
  };
  return changesIn(itemsOf(before), itemsOf(after));
}
