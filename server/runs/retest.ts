import { groupsOf, unique } from '../../shared/collections.ts';
import { PLANS, type Plan } from '../../shared/verdict.ts';
import { leastBurnInSeconds } from '../engine/benchmarks/burn-in/rounds.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import type { RetestNeeds } from '../engine/model/check.ts';
import { isClear } from '../engine/model/outcome.ts';
import type { RunSpec } from '../engine/model/run.ts';
import type { NodeRecord } from '../engine/verdict/record.ts';
import { outdatedIn } from '../engine/verdict/status.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Store } from '../store/store.ts';

/** A failure takes two good partners to confirm; a third spares a round when one of them dips. */
const PARTNERS_A_LEAF = 3;
/** So that the leaf's uplinks are tested too. */
const PARTNERS_ELSEWHERE = 2;

/** Where the burn-in plan is needed only for another of its checks. */
const SHORT_BURN_IN_SECONDS = 600;

export interface RetestContext {
  fleet: Fleet;
  store: Store;
  /** Whether the node may be borrowed. */
  isFree(node: string): boolean;
}

const planOf = (id: string): Plan => CATALOGUE.checkWithId(id)?.plan ?? 'quick';

/** A floor that is named after a check is cleared by running that check again. */
const needsOf = ({ outcomes, profile }: NodeRecord): RetestNeeds[] =>
  outcomes.flatMap(({ check, bar: floor }) =>
    floor ? (CATALOGUE.checkWithId(check)?.toClear?.(floor, profile) ?? { plan: planOf(floor.figure) }) : [],
  );

/** A repair may have changed any part, so a retest is a whole plan: the least that holds every check that a node still owes. */
export function planNeededBy(
  { nodes, plan, durationSeconds }: Pick<RunSpec, 'nodes' | 'plan' | 'durationSeconds'>,
  fleet: Fleet,
): Pick<RunSpec, 'plan' | 'durationSeconds'> {
  const plans = [plan];
  let owedSeconds = 0;
  for (const node of nodes) {
    const record = fleet.recordOf(node);
    const { status, unmeasured } = fleet.verdictOf(node);
    const outdated = outdatedIn(CATALOGUE, record);
    const owed = [...record.outcomes.filter((outcome) => !isClear(outcome)), ...outdated, ...unmeasured];
    plans.push(...owed.map(({ check }) => planOf(check)));
    const needs = needsOf(record);
    plans.push(...needs.flatMap((each) => each.plan ?? []));
    if (status === 'untested' || (status === 'expired' && outdated.length === 0)) plans.push(record.profile.plan);
    // Whatever was mended may have been replaced, which outdates all else.
    if (status === 'fail' || record.awaitsRetest) plans.push(record.profile.plan === 'quick' ? 'quick' : 'standard');

    const least = record.profile.plan === 'burn-in' ? leastBurnInSeconds(record.profile) : 0;
    owedSeconds = Math.max(owedSeconds, least, ...needs.map(({ burnInSeconds = 0 }) => burnInSeconds));
  }
  const needed = PLANS.findLast((each) => plans.includes(each)) ?? plan;
  return {
    plan: needed,
    durationSeconds:
      durationSeconds ??
      (needed === 'burn-in' ? owedSeconds || (plan === needed ? undefined : SHORT_BURN_IN_SECONDS) : undefined),
  };
}

/** Idle accepted nodes of the same profile: the nearest on each leaf and in each NVLink rack, and a few beyond. */
export function partnersFor(nodes: readonly string[], { fleet, store, isFree }: RetestContext): string[] {
  const tested = new Set(nodes);
  const names = fleet.names();
  const positions = new Map(names.map((name, position) => [name, position]));
  const layout = store.topology.current();
  const leafOfNode = (node: string) => (Object.hasOwn(layout, node) ? layout[node]?.rails[0]?.leaf : undefined);
  const profileOf = (node: string) => fleet.recordOf(node).profile.name;
  const idle = names.filter((name) => !tested.has(name) && fleet.verdictOf(name).accepted && isFree(name));

  const partners = groupsOf(
    nodes,
    (node) => `${profileOf(node)} ${leafOfNode(node)} ${fleet.recordOf(node).equipment?.clique}`,
  ).flatMap(([node]) => {
    const gap = (other: string) => Math.abs((positions.get(other) ?? 0) - (positions.get(node) ?? 0));
    const alike = idle
      .filter((other) => !profileOf(node) || profileOf(other) === profileOf(node))
      .sort((a, b) => gap(a) - gap(b));
    const near = alike.filter((other) => leafOfNode(other) === leafOfNode(node)).slice(0, PARTNERS_A_LEAF);
    const far = alike.filter((other) => leafOfNode(other) !== leafOfNode(node));
    const clique = fleet.recordOf(node).equipment?.clique;
    const inRack = alike.filter((other) => clique && fleet.recordOf(other).equipment?.clique === clique);
    return [
      ...inRack.slice(0, PARTNERS_A_LEAF),
      ...near,
      ...far.slice(0, Math.max(PARTNERS_ELSEWHERE, PARTNERS_A_LEAF - near.length)),
    ];
  });
  // A fault that showed only in a large group needs as large a one again.
  const sizes = nodes.flatMap((node) => needsOf(fleet.recordOf(node))).map(({ nodeCount = 0 }) => nodeCount);
  const profiles = new Set(nodes.map(profileOf));
  const chosen = unique([...partners, ...idle.filter((other) => profiles.has(profileOf(other)))]);
  return chosen.slice(0, Math.max(unique(partners).length, ...sizes.map((size) => size - 1)));
}
