import { matchesWildcard } from './text.ts';

const numbersIn = (version: string) => (version.match(/\d+/g) ?? []).map(Number);

/** By their numbers, as far as `b` goes: 5.15.0-91 equals 5.15. */
export function compareVersions(a: string, b: string): number {
  const own = numbersIn(a);
  return numbersIn(b).reduce((order, number, index) => order || (own[index] ?? 0) - number, 0);
}

/** A rule is a version, a pattern with *, or ">=" and a version. */
export const fitsVersion = (version: string, rule: string): boolean =>
  rule.startsWith('>=') ? compareVersions(version, rule) >= 0 : matchesWildcard(version, rule);
