import { groupBy, naturalOrder, unique } from '../../../shared/collections.ts';

const DEFAULT_SHARE = 0.2;
const DEFAULT_LEAST = 10;

export interface Failure {
  node: string;
  codes: string[];
  sinceMs: number;
}

/** Each bound that is stated holds. With neither, a small fleet is hardly capped at all. */
export function denialLimitOf({ count, share }: { count?: number; share?: number }, fleetSize: number): number {
  const ofFleet = (part: number) => Math.floor(part * fleetSize + 1e-9);
  if (count === undefined && share === undefined) return Math.max(DEFAULT_LEAST, ofFleet(DEFAULT_SHARE));
  return Math.min(count ?? Infinity, share === undefined ? Infinity : Math.max(1, ofFleet(share)));
}

/**
 * The failed nodes that the cap lets through. A fault that many share is likely ours, so the rarest are denied first,
 * and then the oldest, which keeps the choice steady across runs and restarts.
 */
export function heldBackOf(failures: readonly Failure[], limit: number): Set<string> {
  if (failures.length <= limit) return new Set();
  const sharing = groupBy(
    failures.flatMap(({ codes }) => unique(codes)),
    (code) => code,
  );
  const ranked = failures
    .map((each) => ({ ...each, alike: Math.min(...each.codes.map((code) => sharing.get(code)?.length ?? 0)) }))
    .sort((a, b) => a.alike - b.alike || a.sinceMs - b.sinceMs || naturalOrder(a.node, b.node));
  return new Set(ranked.slice(limit).map(({ node }) => node));
}
