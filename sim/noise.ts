/** A number in (0, 1) that depends only on its keys, so results do not depend on the order of events. */
export function uniform(...keys: number[]): number {
  let hash = 0x811c9dc5;
  for (const key of keys) {
    hash = Math.imul(hash ^ key, 0x9e3779b1);
    hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
    hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
    hash ^= hash >>> 16;
  }
  return ((hash >>> 0) + 0.5) / 2 ** 32;
}

/** Standard normal, by Box and Muller's method. */
export function normal(...keys: number[]): number {
  return Math.sqrt(-2 * Math.log(uniform(...keys, 1))) * Math.cos(2 * Math.PI * uniform(...keys, 2));
}
