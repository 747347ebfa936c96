import { groupsOf, unique } from '../../../shared/collections.ts';
import type { Symptom } from '../model/reading.ts';
import { type Level, levelOf, type PairReading } from './level.ts';
import { MIN_PORTS_FOR_FABRIC } from './neighbours.ts';
import { type Noise, type Surprise, surpriseAt } from './noise.ts';
import type { Survey } from './survey.ts';
import { CONFIRMATIONS, confirmedSymptom, isBad, isGood, isWhole, partnerIn } from './symptom.ts';
import type { Uplinks } from './uplinks.ts';

// A port is blamed only when it is under the floor, and worse than its neighbours under the same conditions.

const CHANCE = {
  /** For one port. A node has eight, and it should be wrongly failed less than once in 100,000 runs. */
  guilty: 2e-7,
  /** That a port which just meets the floor would read so low. */
  atFloor: 1e-3,
  unsettled: 3e-4,
  unsteady: 1e-2,
  /** For a port that an earlier run refused, whose dips there count too. */
  unsettledAgain: 0.1,
};
/** Good readings with the other rails idle, which clear a port that was slow only while they ran. */
const ALONE_READINGS = 3;

type PortState = 'good' | 'guilty' | 'marginal' | 'unsettled';
/** A test with the other rails idle, or with a partner across the spine. */
type Wants = { alone?: boolean; far?: boolean };

export interface PortConclusion<R> {
  /** What stands if nothing more is measured. */
  state: PortState;
  symptom: Symptom | null;
  readings: R[];
  /** Those that speak for this port: with a working partner, on a path that is not in doubt. */
  fair: R[];
  /** The bad ones among those. */
  charges: R[];
  level: Level | null;
  /** How unlike its neighbours' its slow readings are. */
  surprise: Surprise;
  /** Good, but with more bad readings than a port usually has. */
  unsteady: boolean;
  /** The test that would say more, if any would. */
  wants: Wants | null;
}

export interface PortContext<R extends PairReading> {
  survey: Survey<R>;
  noise: Noise;
  uplinks: Uplinks<R>;
  /** Whether nothing on the way between its two ports is in doubt. */
  isFair(reading: R): boolean;
  /** Whether it is among those that show how often the fleet dips. */
  isUsual(reading: R): boolean;
  /** How many readings a port needs before it is let go, given its dips so far. */
  readingsNeeded(node: string, dips: number): number;
  guilty: ReadonlySet<string>;
  /** Ports that an earlier run refused, and how many readings each owes. */
  owed: ReadonlyMap<string, number>;
}

export function concludePort<R extends PairReading>(node: string, context: PortContext<R>): PortConclusion<R> {
  const { survey, noise, isFair } = context;
  const { isWellPlaced, isDip, depthOf, sigma } = survey;
  const readings = survey.readingsOf(node);
  const isPlaced = isWellPlaced(node);
  const canVouch = (partner: string) =>
    survey.isNoWorse(partner) && !context.guilty.has(partner) && (!isPlaced || isWellPlaced(partner));
  const fair = readings.filter(
    (reading) =>
      canVouch(partnerIn(reading, node)) &&
      // Wrong data is never put down to a path: the links check their own packets.
      (reading.symptom === 'wrong-data' || (isFair(reading) && !survey.repeats.has(reading))),
  );
  // A good reading shows that a port can work, whoever its partner was.
  const level = levelOf(fair.length > 0 ? fair : readings.filter(isGood), sigma);
  const [charges, dips] = [fair.filter(isBad), fair.filter(isDip)];
  const own = charges.length > 0 ? readings.filter(context.isUsual).map(depthOf) : [];
  const surpriseFrom = (minCount: number) => surpriseAt(charges.map(depthOf), fair.length, noise, { minCount, own });
  const surprise = surpriseFrom(CONFIRMATIONS.slow);
  const ending = (state: PortState, symptom: Symptom | null, wants: Wants | null, unsteady = false) => ({
    state,
    symptom,
    wants,
    unsteady,
    readings,
    fair,
    charges,
    level,
    surprise,
  });

  const broken = confirmedSymptom(charges.filter((reading) => !isWhole(reading)));
  if (broken && isSingledOut(node, dips, broken, context)) return ending('guilty', broken, null);

  // Rails share PCIe switches, so a port that has only been slow while the others ran is tried by itself.
  const [alone, shared] = [fair.filter((each) => each.alone), fair.filter((each) => !each.alone)];
  const mayBeCrowdedOut = dips.length > 1 && shared.length > 2 && shared.every(isBad) && !alone.some(isBad);
  if (mayBeCrowdedOut) {
    const isCleared = alone.length >= ALONE_READINGS && level?.clear;
    return isCleared ? ending('good', null, null, true) : ending('unsettled', 'slow', { alone: true });
  }

  const underFloor = () =>
    surpriseAt(
      charges.map(({ score }) => -score),
      fair.length,
      noise,
      { own },
    ).chance;
  if (
    surprise.chance <= CHANCE.guilty &&
    underFloor() <= CHANCE.atFloor &&
    isSingledOut(node, charges, 'slow', context)
  )
    return ending('guilty', 'slow', null);

  const needed = context.readingsNeeded(node, fair.filter((reading) => isDip(reading) || reading.jittery).length);
  const groupIsOpen = survey.groupsOf(node).some((group) => survey.levels.get(group)?.open);
  const isOwed = context.owed.has(node);
  const tooOften =
    (dips.length > 0 && 2 * dips.length >= fair.length) ||
    (dips.length > 2 && surpriseFrom(3).chance <= CHANCE.unsettled) ||
    (isOwed && dips.length > 0 && surpriseFrom(1).chance <= CHANCE.unsettledAgain);
  const wantsMore = fair.length < needed || !level || level.open || groupIsOpen;
  if (level?.clear && !tooOften && !(isOwed && (level.open || fair.length < (context.owed.get(node) ?? 0)))) {
    const unsteady = dips.length > 1 && surpriseFrom(2).chance <= CHANCE.unsteady;
    return ending('good', null, wantsMore ? {} : null, unsteady);
  }

  const symptom = (charges.at(-1) ?? readings.findLast(isBad))?.symptom ?? null;
  const isNearFloor =
    level && (level.clear ? level.open && !tooOften : level.high >= 0 || underFloor() > CHANCE.atFloor);
  const isMarginal = isNearFloor && fair.length >= CONFIRMATIONS.slow;
  const state = isMarginal ? 'marginal' : 'unsettled';
  if (isPlaced) return ending(state, symptom, isMarginal && level.high >= 0 && !wantsMore ? null : {});

  // Its whole group is in doubt. It may yet be a good port among bad ones, which only a partner elsewhere can show.
  const isTried = readings.length >= CONFIRMATIONS[symptom ?? 'slow'];
  const far = !readings.some(survey.isFar) && readings.length <= CONFIRMATIONS.slow;
  const isWorse = symptom === 'slow' && dips.length > 0 && fair.length < needed;
  return ending(state, symptom, !isTried || isWorse || groupIsOpen ? { far } : null);
}

/** Whether these bad readings have no other cause in common: one partner, the spine, a dead leaf or a leaf's edge. */
function isSingledOut<R extends PairReading>(
  node: string,
  bad: readonly R[],
  symptom: Symptom,
  { survey, uplinks }: PortContext<R>,
): boolean {
  const { isFar, readingsOf, positionOf } = survey;
  const partners = unique(bad.map((reading) => partnerIn(reading, node)));
  if (partners.length < 2) return false;
  if (symptom === 'wrong-data') return true;

  const groups = survey.groupsOf(node);
  const isDead = ({ nodes }: (typeof groups)[number]) =>
    nodes.length >= MIN_PORTS_FOR_FABRIC && !nodes.some((each) => readingsOf(each).some(isWhole));
  if (groups.some(isDead)) return false;
  // A switch that is slow only at times makes suspects of most of its ports.
  const others = unique(groups.flatMap(({ nodes }) => nodes)).filter((each) => each !== node);
  const alike = others.filter((each) => survey.suspects.has(each)).length;
  if (symptom === 'slow' && alike >= MIN_PORTS_FOR_FABRIC && 2 * alike >= others.length) return false;
  if (bad.every(isFar) && readingsOf(node).some((reading) => !isFar(reading) && isGood(reading))) return false;

  // With its leaf unknown, the neighbours on one side may lie behind another switch.
  const around = groups.flatMap(({ leaf, nodes }) => (leaf === null ? nodes : []));
  if (!around.some((each) => uplinks.held.has(each) || !survey.isWellPlaced(each))) return true;
  const nearby = readingsOf(node).filter((reading) => !isFar(reading));
  return groupsOf(nearby, (reading) => positionOf(partnerIn(reading, node)) < positionOf(node)).every(
    (side) => 2 * side.filter(survey.isDip).length > side.length,
  );
}
