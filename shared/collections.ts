export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) append(groups, keyOf(item), item);
  return groups;
}

/** The items that share each key, in the order in which the keys first come. No group is empty. */
export const groupsOf = <T>(items: Iterable<T>, keyOf: (item: T) => unknown) =>
  [...groupBy(items, keyOf).values()] as [T, ...T[]][];

export function append<K, T>(groups: Map<K, T[]>, key: K, item: T): void {
  const group = groups.get(key);
  if (group) group.push(item);
  else groups.set(key, [item]);
}

export const unique = <T>(items: Iterable<T>): T[] => [...new Set(items)];

export const range = (count: number): number[] => Array.from({ length: count }, (_, index) => index);

export const isPresent = <T>(value: T | null | undefined): value is T => value !== null && value !== undefined;

/** The items that share the commonest key. The earliest key wins a tie. */
export function largestGroup<T>(items: Iterable<T>, keyOf: (item: T) => string): T[] {
  let largest: T[] = [];
  for (const group of groupBy(items, keyOf).values()) if (group.length > largest.length) largest = group;
  return largest;
}

/** Orders gpu2 before gpu10. */
export const naturalOrder: (a: string, b: string) => number = new Intl.Collator('en', { numeric: true }).compare;

/** The value that more than half share, or null. */
export function majorityOf<T extends string | number>(values: readonly T[]): T | null {
  const largest = largestGroup(values, String);
  return largest.length > values.length / 2 ? (largest[0] ?? null) : null;
}

/** Each stretch of items in a row that pass the test. */
export function runsOf<T>(items: readonly T[], test: (item: T) => boolean): T[][] {
  const runs: T[][] = [[]];
  for (const item of items) {
    if (test(item)) runs.at(-1)?.push(item);
    else runs.push([]);
  }
  return runs.filter((run) => run.length > 0);
}

/** Remembers a pure function's answer for as long as its argument lives. */
export function cachedBy<K extends object, V>(compute: (key: K) => V): (key: K) => V {
  const answers = new WeakMap<K, V>();
  return (key) => {
    const answer = answers.get(key) ?? compute(key);
    answers.set(key, answer);
    return answer;
  };
}

/** The first `limit` items and, if there are more, what to pass as `after` for the rest. */
export function pageOf<T>(all: readonly T[], limit: number, keyOf: (item: T) => string): { items: T[]; next?: string } {
  const items = all.slice(0, limit);
  const last = items.at(-1);
  return { items, next: all.length > limit && last !== undefined ? keyOf(last) : undefined };
}
