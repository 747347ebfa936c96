import { groupBy } from './collections.ts';

/** The items that share each key, in the order in which the keys first come. No group is empty. */
export const groupsOf = <T>(items: Iterable<T>, keyOf: (item: T) => unknown) =>
  [...groupBy(items, keyOf).values()] as [T, ...T[]][];
