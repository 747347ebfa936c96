import { append } from '../../../shared/collections.ts';
import type { LeafOf } from './pairing.ts';
import { CONFIRMATIONS, isBad, isGood, type Trial } from './symptom.ts';

/** Readings taken with nothing else on the uplink, which rule congestion in or out. */
const SOLO_READINGS = 2;
const MAX_SOLO_READINGS = 6;
const MIN_BAD_SHARE = 0.25;

export interface PairReading extends Trial {
  /** Whether this was the only pair to leave either of its leaves at the time. */
  soloOnUplink: boolean;
}

export interface UplinkDoubt<R> {
  leaf: string;
  /** `congested`: slow only when many pairs share it. `ambiguous`: no other leaf is known good, so either end may be at fault. */
  state: 'testing' | 'faulty' | 'ambiguous' | 'congested';
  /** The bad readings that this uplink explains. */
  readings: R[];
}

export interface Uplinks<R> {
  doubts: UplinkDoubt<R>[];
  /** Leaves with a good reading to another leaf. */
  proven: Set<string>;
}

export function leavesCrossedBy(reading: Trial, leafOf: LeafOf): string[] {
  const [a = null, b = null] = reading.nodes.map(leafOf);
  return a !== null && b !== null && a !== b ? [a, b] : [];
}

/** Judges uplinks only by pairs whose two ports are both known to work. */
export function concludeUplinks<R extends PairReading>(
  readings: readonly R[],
  leafOf: LeafOf,
  provenPorts: ReadonlySet<string>,
): Uplinks<R> {
  const byLeaf = new Map<string, R[]>();
  for (const reading of readings.filter(({ nodes }) => nodes.every((node) => provenPorts.has(node)))) {
    for (const leaf of leavesCrossedBy(reading, leafOf)) append(byLeaf, leaf, reading);
  }
  const proven = new Set([...byLeaf].filter(([, crossing]) => crossing.some(isGood)).map(([leaf]) => leaf));

  // The worst leaf first: once its readings are explained, they no longer count against its partners.
  const badShare = (crossing: R[]) => crossing.filter(isBad).length / crossing.length;
  const worstFirst = [...byLeaf].sort(([, a], [, b]) => badShare(b) - badShare(a));
  const explained = new Set<R>();
  const doubts: UplinkDoubt<R>[] = [];
  for (const [leaf, crossing] of worstFirst) {
    const own = crossing.filter((reading) => !explained.has(reading));
    const state = stateOf(own, (reading) =>
      leavesCrossedBy(reading, leafOf).some((end) => end !== leaf && proven.has(end)),
    );
    if (!state) continue;
    doubts.push({ leaf, state, readings: own.filter(isBad) });
    for (const reading of own.filter(isBad)) explained.add(reading);
  }
  return { doubts, proven };
}

function stateOf<R extends PairReading>(crossing: R[], farEndIsProven: (reading: R) => boolean) {
  const solo = crossing.filter((reading) => reading.soloOnUplink);
  const shared = crossing.filter((reading) => !reading.soloOnUplink);
  const bad = crossing.filter(isBad);
  // Routing spreads pairs over a leaf's uplinks, so congestion, or one bad uplink, may slow only some of them.
  const sharedBad = shared.filter(isBad).length;
  const often = sharedBad >= CONFIRMATIONS.slow && sharedBad >= MIN_BAD_SHARE * shared.length;
  if (!often && 2 * sharedBad <= shared.length) return null;

  const soloGood = solo.filter(isGood).length;
  const soloBad = solo.filter(isBad);
  if (soloGood >= SOLO_READINGS && soloGood > soloBad.length) {
    const congested = bad.length >= CONFIRMATIONS.slow && bad.every((reading) => reading.symptom === 'slow');
    return congested ? 'congested' : null;
  }
  const confirmed = bad.length >= CONFIRMATIONS.slow && soloBad.length > soloGood;
  if (confirmed && soloBad.filter(farEndIsProven).length >= SOLO_READINGS) return 'faulty';
  if (solo.length >= MAX_SOLO_READINGS || (confirmed && soloBad.length >= 2 * SOLO_READINGS)) return 'ambiguous';
  return 'testing';
}
