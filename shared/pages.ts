/** The first `limit` items and, if there are more, what to pass as `after` for the rest. */
export function pageOf<T>(all: readonly T[], limit: number, keyOf: (item: T) => string): { items: T[]; next?: string } {
  const items = all.slice(0, limit);
  const last = items.at(-1);
  return { items, next: all.length > limit && last !== undefined ? keyOf(last) : undefined };
}
