import { unique } from '../../../shared/collections.ts';
import { compressHostlist, expandHostlist } from '../../../shared/hostlist.ts';
import type { Part } from './part.ts';

/** What a later run must measure before it may pass a part, so that a fault is not lost by testing somewhere else. */
export interface Debt {
  /** Of its port: enough that a port which is slow as often as it was would show it again. */
  readings?: number;
  /** Pairs through its leaf's uplinks. */
  uplink?: boolean;
  /** A pair with each of these. */
  partners?: string[];
  /** The check with all of these in the run, as a hostlist. */
  together?: string;
}

export interface NodeDebt extends Debt {
  node: string;
  check: string;
  part: Part;
}

export function joinDebts(a: Debt | undefined, b: Debt | undefined): Debt | undefined {
  if (!a || !b) return a ?? b;
  const partners = unique([...(a.partners ?? []), ...(b.partners ?? [])]);
  const lists = unique([a.together, b.together]).flatMap((list) => list ?? []);
  return {
    ...a,
    ...b,
    ...(a.readings && b.readings && { readings: Math.max(a.readings, b.readings) }),
    ...(partners.length > 0 && { partners }),
    ...(lists.length > 1 && { together: compressHostlist(unique(lists.flatMap((list) => expandHostlist(list)))) }),
  };
}
