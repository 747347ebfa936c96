import { unique } from '../../../shared/collections.ts';
import { type Level, levelOf, type PairReading } from './level.ts';
import { byGroup, type Group, joined, withoutGaps } from './neighbours.ts';
import { type Noise, surpriseAt } from './noise.ts';
import type { Survey } from './survey.ts';
import { CONFIRMATIONS, isGood } from './symptom.ts';

// Uplinks are judged only by pairs across the spine whose two ports are known to work.

/** Readings with nothing else on the uplink: so many good ones rule a fault out. */
const SOLO_READINGS = 2;
/** Dips this unlikely are not held against ports; are worth a test of the uplink; and are congestion, or a fault. */
const CHANCE = { crowded: 0.05, tested: 1e-3, told: 1e-6 };
/** Of the crossings of a leaf, or of a whole rail: fewer dips than this are no crowd. */
const CROWDED_SHARE = 0.2;

export interface UplinkDoubt<R> extends Group {
  /** `ambiguous`: no other leaf is known good, so either end may be at fault. `testing`: too few readings to say. */
  state: 'testing' | 'marginal' | 'faulty' | 'ambiguous';
  level: Level;
  readings: R[];
}

export interface Uplinks<R> {
  doubts: UplinkDoubt<R>[];
  /** Fast for one pair, and slow for many at once. */
  congested: (Group & { readings: R[] })[];
  /** Those that another reading, with nothing else on them, could settle. */
  wanting: Group[];
  /** Nodes whose uplinks are shown to work. */
  proven: Set<string>;
  /** Nodes behind a doubt. */
  held: Set<string>;
  /** Nodes whose uplinks dip when shared. */
  crowded: Set<string>;
}

export function concludeUplinks<R extends PairReading>(
  readings: readonly R[],
  survey: Survey<R>,
  noise: Noise,
  owedLeaves: ReadonlySet<string>,
): Uplinks<R> {
  const { sigma, isFar, isDip, depthOf, suspects } = survey;
  const works = (node: string) => !suspects.has(node) && survey.isWellPlaced(node);
  const worksNear = (node: string) =>
    works(node) && survey.readingsOf(node).some((reading) => !isFar(reading) && isGood(reading));
  // One bad path must not look like a bad uplink, so a pair speaks once in a crowd, and once by itself.
  const firstSolos = new Set(survey.disputed.map((own) => own.find(({ soloOnUplink }) => soloOnUplink)));
  const crossings = readings.filter(
    (reading) =>
      isFar(reading) &&
      (!survey.repeats.has(reading) || firstSolos.has(reading)) &&
      (isGood(reading) || reading.nodes.every(works)) &&
      survey.areApart(reading.nodes[0] ?? '', reading.nodes[1] ?? ''),
  );
  const crossingsOf = byGroup(crossings, survey);
  const surpriseOf = (some: readonly R[]) => surpriseAt(some.filter(isDip).map(depthOf), some.length, noise).chance;
  const portsIn = ({ nodes }: Group, some: readonly R[]) =>
    unique(some.flatMap((reading) => reading.nodes.filter((node) => nodes.includes(node)))).length;

  // Congestion only lowers a reading, so the best ones show what the uplink can do.
  const levelThrough = (some: readonly R[]) => levelOf(some, sigma, true);
  const slowEnds = new Set(
    survey.groups.filter((group) => levelThrough(crossingsOf(group))?.clear === false).flatMap(({ nodes }) => nodes),
  );

  /** Those whose far end is not slow itself, where there are any. */
  function ownCrossingsOf(group: Group): R[] {
    const all = crossingsOf(group);
    const telling = all.filter(({ nodes }) => !nodes.some((node) => slowEnds.has(node) && !group.nodes.includes(node)));
    return telling.length > 0 ? telling : all;
  }

  const uplinks: Uplinks<R> = {
    doubts: [],
    congested: [],
    wanting: [],
    proven: new Set(),
    held: new Set(),
    crowded: new Set(),
  };
  const mark = (set: Set<string>, { nodes }: Group) => {
    for (const node of nodes) set.add(node);
  };
  const isCrowd = (shared: readonly R[], chance: number) =>
    shared.filter(isDip).length >= CROWDED_SHARE * shared.length && surpriseOf(shared) <= chance;
  const isSpineCrowded = isCrowd(
    crossings.filter(({ soloOnUplink }) => !soloOnUplink),
    CHANCE.tested,
  );
  const working: { group: Group; shared: R[]; crowding: number }[] = [];
  const low: Group[] = [];
  for (const group of survey.groups) {
    const own = ownCrossingsOf(group);
    const solo = own.filter(({ soloOnUplink }) => soloOnUplink);
    const shared = own.filter(({ soloOnUplink }) => !soloOnUplink);
    const level = levelThrough(own);
    const dips = shared.filter(isDip);
    const crowding = dips.length >= CROWDED_SHARE * shared.length && portsIn(group, dips) > 1 ? surpriseOf(shared) : 1;
    if (isSpineCrowded || crowding <= CHANCE.crowded) mark(uplinks.crowded, group);

    const isOwed = owedLeaves.has(group.leaf ?? '');
    const soloNeeded = isOwed
      ? CONFIRMATIONS.slow
      : group.leaf !== null && crowding <= CHANCE.tested
        ? SOLO_READINGS
        : 0;
    // Routing spreads pairs over a leaf's uplinks, so one bad uplink slows only some of them.
    const soloChance = group.leaf === null ? 1 : surpriseOf(solo);
    // Among so many uplinks, some read a little low by chance, so one that is above the floor must also stand out.
    const inside = survey.levels.get(group)?.mid ?? 0;
    const isLow = level && !level.clear && (level.mid < 0 || level.high + (level.high - level.mid) < inside);
    if (level && (isLow || soloChance <= CHANCE.told)) {
      // Only a port that works within its leaf can show that the uplinks, and not its own cable, are slow.
      if (group.nodes.some(worksNear)) low.push(group);
    } else if (solo.filter((reading) => !isDip(reading)).length < soloNeeded) uplinks.wanting.push(group);
    else if (level) {
      if (level.clear) mark(uplinks.proven, group);
      if (level.open || soloChance <= CHANCE.tested) uplinks.wanting.push(group);
      working.push({ group, shared, crowding });
    } else if (group.nodes.some((node) => survey.readingsOf(node).some(isFar))) {
      // Every pair that crossed it had a bad port.
      uplinks.wanting.push(group);
    }
  }

  const isEverywhere = isCrowd(unique(working.flatMap(({ shared }) => shared)), CHANCE.told);
  for (const { group, shared, crowding } of working) {
    const dips = shared.filter((reading) => isDip(reading) && reading.symptom === 'slow');
    if (dips.length > 0 && (isEverywhere || crowding <= CHANCE.told))
      uplinks.congested.push({ ...group, readings: dips });
  }

  const doubted = withoutGaps(low, survey);
  for (const group of doubted) mark(uplinks.held, group);
  for (const node of uplinks.held) uplinks.proven.delete(node);

  // While some uplink is known to work, only readings through it tell which end is slow.
  const hasGoodEnd = uplinks.proven.size > 0;
  const tells = ({ soloOnUplink, nodes }: R) =>
    soloOnUplink && !(hasGoodEnd && nodes.every((node) => uplinks.held.has(node)));
  for (const { parts, ...group } of joined(doubted)) {
    const own = unique(parts.flatMap(ownCrossingsOf));
    const level = levelThrough(own);
    if (!level) continue;
    const solo = own.filter(tells);
    const untried = parts.filter((part) => ownCrossingsOf(part).filter(tells).length < SOLO_READINGS);
    const isTried = untried.length === 0 && solo.length >= CONFIRMATIONS.slow;
    const isSlow = level.high < 0 || surpriseOf(solo) <= CHANCE.told;
    const state = !isTried ? 'testing' : !isSlow ? 'marginal' : hasGoodEnd ? 'faulty' : 'ambiguous';
    uplinks.doubts.push({ ...group, state, level, readings: own });
    if (!isTried || (!isSlow && (level.clear || level.open)))
      uplinks.wanting.push(...(untried.length > 0 ? untried : parts));
  }
  return uplinks;
}
