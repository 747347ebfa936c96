import { groupsOf } from '../../../shared/collections.ts';
import { type Level, type PairReading, SAME_SIGMAS } from './level.ts';
import { byGroup, byNode, type Group, groupLevelOf, type Neighbours } from './neighbours.ts';
import { groupKeyOf, isWhole, partnerIn } from './symptom.ts';

// A first look at one rail: how fast each group is, which readings are dips, and which ports they point at.

/** A port is suspect where a fleet that dips this often would give its readings less than this often. */
const SUSPECT = { dipRate: 0.02, chance: 1e-3 };

export interface Survey<R extends PairReading> extends Neighbours {
  sigma: number;
  readingsOf(node: string): R[];
  isFar(reading: R): boolean;
  levels: Map<Group, Level | null>;
  /** Whether every group that it is in is above the floor. */
  isWellPlaced(node: string): boolean;
  /** How far a reading lies below the slower of its two ports' groups. */
  depthOf(reading: R): number;
  /** Broken, or under the floor by more than its neighbours' scatter explains. */
  isDip(reading: R): boolean;
  /** The readings of pairs that have only ever dipped, though each port works with another. */
  disputed: R[][];
  /** A disputed pair's readings after its first, which say something of the pair and nothing more of its ports. */
  repeats: Set<R>;
  /** Their readings are not held against their partners. */
  suspects: Set<string>;
  /** Whether it has finished a test, and is no suspect. */
  isNoWorse(node: string): boolean;
}

export function survey<R extends PairReading>(
  readings: readonly R[],
  neighbours: Neighbours,
  { near, far }: { near: readonly R[]; far: readonly R[] },
  sigma: number,
): Survey<R> {
  const readingsOf = byNode(readings);
  const crossing = new Set(far);
  const isFar = (reading: R) => crossing.has(reading);
  const [nearOf, farOf] = [byGroup(near, neighbours), byGroup(far, neighbours)];
  const levels = new Map(neighbours.groups.map((group) => [group, groupLevelOf(nearOf(group), farOf(group), sigma)]));
  const baselines = new Map<string, number>();
  const badlyPlaced = new Set<string>();
  for (const [group, level] of levels) {
    for (const node of group.nodes) {
      if (!level || !neighbours.groupsOf(node).includes(group)) continue;
      const baseline = level.clear ? Math.max(0, level.low) : level.low;
      baselines.set(node, Math.min(baseline, baselines.get(node) ?? Infinity));
      if (!level.clear) badlyPlaced.add(node);
    }
  }

  const depthOf = ({ nodes: [a = '', b = ''], score }: R) =>
    Math.min(baselines.get(a) ?? Infinity, baselines.get(b) ?? Infinity) - score;
  const isDip = (reading: R) =>
    reading.symptom !== null && (reading.symptom !== 'slow' || depthOf(reading) > (SAME_SIGMAS - 1) * sigma);
  const dips = readings.filter(isDip);

  const disputed = groupsOf(dips, ({ nodes }) => groupKeyOf(nodes)).filter(([{ nodes }, ...rest]) =>
    nodes.every((node) => {
      const own = readingsOf(node);
      const together = own.filter((reading) => nodes.includes(partnerIn(reading, node)));
      const others = own.filter((reading) => !together.includes(reading));
      const nearby = others.filter((reading) => !isFar(reading));
      return (
        together.length === rest.length + 1 &&
        together.every(({ symptom }) => symptom !== 'wrong-data') &&
        others.some((reading) => !isDip(reading)) &&
        2 * nearby.filter(isDip).length <= nearby.length
      );
    }),
  );
  const repeats = new Set(disputed.flatMap((own) => own.slice(1)));

  /** A dip across the spine may be the spine's, so it counts only for a port that has not worked nearer home. */
  function chanceOf(node: string, isLeftOut: (partner: string) => boolean): number {
    const own = readingsOf(node).filter(
      (reading) => !repeats.has(reading) && !(isDip(reading) && isLeftOut(partnerIn(reading, node))),
    );
    const worksNear = own.some((reading) => !isFar(reading) && !isDip(reading));
    const counted = own.filter((reading) => !(worksNear && isFar(reading) && isDip(reading)));
    return counted
      .filter(isDip)
      .reduce((chance, _, seen) => (chance * SUSPECT.dipRate * (counted.length - seen)) / (seen + 1), 1);
  }
  // A dip belongs to the worse of its two ports.
  const chances = new Map<string, number>();
  for (const node of dips.flatMap(({ nodes }) => nodes))
    if (!chances.has(node))
      chances.set(
        node,
        chanceOf(node, () => false),
      );
  const suspects = new Set<string>();
  for (const [node, chance] of chances)
    if (chance <= SUSPECT.chance && chanceOf(node, (other) => (chances.get(other) ?? 1) < chance) <= SUSPECT.chance)
      suspects.add(node);

  return {
    ...neighbours,
    sigma,
    readingsOf,
    isFar,
    levels,
    isWellPlaced: (node) => !badlyPlaced.has(node),
    depthOf,
    isDip,
    disputed,
    repeats,
    suspects,
    isNoWorse: (node) => !suspects.has(node) && readingsOf(node).some(isWhole),
  };
}
