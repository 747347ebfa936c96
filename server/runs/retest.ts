import { groupsOf, unique } from '../../shared/collections.ts';
import { expandHostlist } from '../../shared/hostlist.ts';
import { PLANS, type Plan } from '../../shared/verdict.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { leastBurnInSeconds } from '../engine/model/burn-in.ts';
import type { RetestNeeds } from '../engine/model/check.ts';
import type { NodeDebt } from '../engine/model/debt.ts';
import { isClear } from '../engine/model/outcome.ts';
import { isSameProfile } from '../engine/model/profile.ts';
import type { RunSpec } from '../engine/model/run.ts';
import type { NodeRecord } from '../engine/verdict/record.ts';
import { expiryMsOf, outdatedIn } from '../engine/verdict/status.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { Store } from '../store/store.ts';

/** A failure takes two good partners to confirm; a third spares a round when one of them dips. */
const PARTNERS_A_LEAF = 3;
/** So that the leaf's uplinks are tested too. They share a leaf, where each shows that the other's port works. */
const PARTNERS_ELSEWHERE = 2;

/** Where the burn-in plan is needed only for another of its checks. */
const SHORT_BURN_IN_SECONDS = 600;

export interface RetestContext {
  fleet: Fleet;
  store: Store;
  nowMs: number;
  /** Whether the node may be borrowed. */
  isFree(node: string): boolean;
}

const planOf = (id: string): Plan => CATALOGUE.checkWithId(id)?.plan ?? 'quick';

/** A floor that is named after a check is cleared by running that check again. */
const needsOf = ({ outcomes, profile }: NodeRecord): RetestNeeds[] =>
  outcomes.flatMap(({ check, bar: floor }) =>
    floor ? (CATALOGUE.checkWithId(check)?.toClear?.(floor, profile) ?? { plan: planOf(floor.figure) }) : [],
  );

/**
 * The least plan that holds every check that a node still owes. Of nodes that are only held up, just those checks are
 * run; but a repair may have changed any part.
 */
export function planNeededBy(
  {
    nodes,
    plan,
    durationSeconds,
    only,
    profile,
  }: Pick<RunSpec, 'nodes' | 'plan' | 'durationSeconds' | 'only' | 'profile'>,
  fleet: Fleet,
  nowMs: number,
): Pick<RunSpec, 'plan' | 'durationSeconds' | 'only'> {
  const plans = [plan];
  const checks = new Set<string>();
  let owesAll = false;
  let owedSeconds = 0;
  for (const node of nodes) {
    const record = fleet.recordOf(node);
    const { status, unmeasured } = fleet.verdictOf(node);
    const outdated = outdatedIn(CATALOGUE, record);
    const owed = [...record.outcomes.filter((outcome) => !isClear(outcome)), ...outdated, ...unmeasured];
    plans.push(...owed.map(({ check }) => planOf(check)));
    for (const { check } of owed) checks.add(check);
    const isOtherProfile = profile !== null && !isSameProfile(profile, record.profile);
    const isAged = expiryMsOf(CATALOGUE, record) <= nowMs;
    owesAll ||= status !== 'inconclusive' || record.awaitsRetest === true || isOtherProfile || isAged;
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
    // A plan that was asked for is run whole.
    only: only ?? (owesAll || plan !== 'quick' ? undefined : [...checks].filter((id) => CATALOGUE.checkWithId(id))),
    durationSeconds:
      durationSeconds ??
      (needed === 'burn-in' ? owedSeconds || (plan === needed ? undefined : SHORT_BURN_IN_SECONDS) : undefined),
  };
}

/** Idle accepted nodes of the same profile: the nearest on each leaf and in each NVLink rack, and a few beyond. Also those that a debt names. */
export function partnersFor(
  { nodes, plan, only, profile }: Pick<RunSpec, 'nodes' | 'plan' | 'only' | 'profile'>,
  debts: readonly NodeDebt[],
  { fleet, store, isFree }: RetestContext,
  given: readonly string[] = [],
): string[] {
  const tested = new Set(nodes);
  const names = fleet.names();
  const positions = new Map(names.map((name, position) => [name, position]));
  const layout = store.topology.current();
  const leafOfNode = (node: string) => (Object.hasOwn(layout, node) ? layout[node]?.rails[0]?.leaf : undefined);
  const profileOf = (node: string) => fleet.recordOf(node).profile.name;
  const isAccepted = (name: string) => fleet.verdictOf(name).accepted;
  // A node that only the fabric holds up has working ports, and may be all that its leaf has to offer.
  const isHeldUp = (name: string) =>
    debts.length > 0 &&
    fleet.verdictOf(name).status === 'inconclusive' &&
    fleet.recordOf(name).outcomes.some(({ cause }) => cause?.kind === 'fabric');
  const idle = names.filter((name) => !tested.has(name) && (isAccepted(name) || isHeldUp(name)) && isFree(name));
  // With one to spare, the group can leave a node out and still be as large as the job.
  const members = new Set(given);
  const spare = idle.find((name) => !members.has(name) && profileOf(name) === profileOf(nodes[0] ?? ''));
  if (given.length >= PARTNERS_A_LEAF) return [...given, ...(spare ? [spare] : [])];
  const named = [
    ...debts.flatMap(({ partners = [] }) => partners),
    ...unique(debts.flatMap(({ together }) => together || [])).flatMap((list) => expandHostlist(list)),
  ].filter((name) => !tested.has(name) && isFree(name));

  const owesUplink = debts.some(({ uplink }) => uplink);
  const partners = groupsOf(
    nodes,
    (node) => `${profileOf(node)} ${leafOfNode(node)} ${fleet.recordOf(node).equipment?.clique}`,
  ).flatMap(([node]) => {
    const gap = (other: string) => Math.abs((positions.get(other) ?? 0) - (positions.get(node) ?? 0));
    const alike = idle
      .filter((other) => !profileOf(node) || profileOf(other) === profileOf(node))
      .sort((a, b) => Number(isAccepted(b)) - Number(isAccepted(a)) || gap(a) - gap(b));
    const near = alike.filter((other) => leafOfNode(other) === leafOfNode(node)).slice(0, PARTNERS_A_LEAF);
    const far = alike.filter((other) => leafOfNode(other) !== leafOfNode(node));
    // With one other leaf, a slow pair could be the fault of either end.
    const witnesses = owesUplink
      ? groupsOf(far, leafOfNode)
          .slice(0, 2)
          .flatMap((own) => own.slice(0, PARTNERS_ELSEWHERE))
      : [];
    const clique = fleet.recordOf(node).equipment?.clique;
    const inRack = alike.filter((other) => clique && fleet.recordOf(other).equipment?.clique === clique);
    return [
      ...inRack.slice(0, PARTNERS_A_LEAF),
      ...near,
      ...witnesses,
      ...far.slice(0, Math.max(PARTNERS_ELSEWHERE, PARTNERS_A_LEAF - near.length)),
    ];
  });
  // A fault that showed only in a large group needs as large a one again.
  const sizes = nodes.flatMap((node) => needsOf(fleet.recordOf(node))).map(({ nodeCount = 0 }) => nodeCount);
  for (const own of unique(nodes.map((node) => profile ?? fleet.recordOf(node).profile)))
    for (const { id, nodesNeeded } of CATALOGUE.checksIn(own, 'fleet', plan))
      if (nodesNeeded && (only?.includes(id) ?? true)) sizes.push(nodesNeeded(own));
  const profiles = new Set(nodes.map(profileOf));
  const chosen = unique([...partners, ...idle.filter((other) => profiles.has(profileOf(other)))]);
  return unique([
    ...chosen.slice(0, Math.max(unique(partners).length, ...sizes.map((size) => size - 1))),
    ...named,
    ...given,
  ]);
}
