import { groupBy, range, unique } from '../../shared/collections.ts';
import type { RunOptions } from '../../shared/run-options.ts';
import type { NodePlace } from '../../shared/topology.ts';
import type { Plan } from '../../shared/verdict.ts';
import { PLANS } from '../../shared/verdict.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { isClear } from '../judge/check.ts';
import { planWithDcgmLevel } from '../judge/checks/dcgm.ts';
import { CHECKS } from '../judge/checks/index.ts';
import type { RunSpec, Topology } from '../judge/evidence.ts';
import { leastBurnInSeconds } from '../judge/nccl/burn-in-analysis.ts';
import { outdatedIn } from '../judge/status.ts';
import type { Profile } from '../profiles/profile.ts';
import type { Store } from '../store/store.ts';
import { freezeSpec } from './spec.ts';

/** A failure takes two good partners to confirm; a third spares a round when one of them dips. */
const PARTNERS_A_LEAF = 3;
/** So that the leaf's uplinks are tested too. */
const PARTNERS_ELSEWHERE = 2;

/** Where the burn-in plan is needed only for another of its checks. */
const SHORT_BURN_IN_SECONDS = 600;

export interface FleetRunRequest extends RunOptions {
  nodes: string[];
  profile: Profile | null;
  plan: Plan;
}

export interface RequestContext {
  fleet: Fleet;
  store: Store;
  /** The simulator's, where none was imported. */
  topology: Topology;
  /** Whether a retest may borrow the node. */
  isFree(node: string): boolean;
}

/** The spec of a run on this fleet. It holds the borrowed partners too. */
export function specOf(request: FleetRunRequest, context: RequestContext): RunSpec {
  const { fleet, store } = context;
  const stored = store.topology.get();
  const borrowed = request.retest ? partnersFor(request.nodes, context) : [];
  const nodes = [...request.nodes, ...borrowed];
  const members = new Set(nodes);
  const isOutside = (host = '') => fleet.has(host) && !members.has(host);
  return freezeSpec({
    ...request,
    ...(request.retest && { ...planNeededBy(request, fleet), borrowed }),
    nodes,
    scope: 'fleet',
    topology: stored.places.length > 0 ? statedLeaves(stored.places) : context.topology,
    cables: stored.cables.filter(({ host }) => !isOutside(host)),
    slowLinks: stored.slowLinks,
    recordOf: fleet.recordOf,
  });
}

/** One leaf stands for every rail, unless some rail has its own. */
function statedLeaves(places: readonly NodePlace[]): Topology {
  const railCount = places.reduce((count, { rail = 0 }) => Math.max(count, rail + 1), 1);
  return Object.fromEntries(
    [...groupBy(places, ({ node }) => node)].map(([node, own]) => {
      const leafOn = (rail?: number) => own.find((place) => place.rail === rail)?.leaf;
      const byRail = own.some(({ rail }) => rail !== undefined);
      return [
        node,
        byRail ? range(Math.max(2, railCount)).map((rail) => leafOn(rail) ?? leafOn() ?? '') : [leafOn() ?? ''],
      ];
    }),
  );
}

/** A repair may have changed any part, so a retest is a whole plan: the least that holds every check that a node still owes. */
function planNeededBy(
  { nodes, plan, durationSeconds }: FleetRunRequest,
  fleet: Fleet,
): Pick<RunSpec, 'plan' | 'durationSeconds'> {
  const planOf = (id: string) => CHECKS.find((check) => check.id === id)?.plan ?? 'quick';
  const plans = [plan];
  let owedSeconds = 0;
  for (const node of nodes) {
    const record = fleet.recordOf(node);
    const { status, unmeasured } = fleet.verdictOf(node);
    const outdated = outdatedIn(record);
    const owed = [...record.outcomes.filter((outcome) => !isClear(outcome)), ...outdated, ...unmeasured];
    plans.push(...owed.map(({ check }) => planOf(check)));
    for (const { bar } of record.outcomes)
      plans.push(bar?.figure === 'level' ? planWithDcgmLevel(record.profile, bar.value) : planOf(bar?.figure ?? ''));
    if (status === 'untested' || (status === 'expired' && outdated.length === 0)) plans.push(record.profile.plan);
    // Whatever was mended may have been replaced, which outdates all else.
    if (status === 'fail' || record.awaitsRetest) plans.push(record.profile.plan === 'quick' ? 'quick' : 'standard');

    const owedBars = record.outcomes.flatMap(({ bar }) => (bar?.figure === 'seconds' ? bar.value : []));
    const least = record.profile.plan === 'burn-in' ? leastBurnInSeconds(record.profile) : 0;
    owedSeconds = Math.max(owedSeconds, least, ...owedBars);
  }
  const needed = PLANS.findLast((each) => plans.includes(each)) ?? plan;
  return {
    plan: needed,
    durationSeconds:
      durationSeconds ??
      (needed === 'burn-in' ? owedSeconds || (plan === needed ? undefined : SHORT_BURN_IN_SECONDS) : undefined),
  };
}

/** Idle accepted nodes of the same profile: the nearest on each leaf, and a few beyond. */
function partnersFor(nodes: readonly string[], { fleet, store, isFree }: RequestContext): string[] {
  const tested = new Set(nodes);
  const names = fleet.names();
  const positions = new Map(names.map((name, position) => [name, position]));
  const layout = store.topology.current();
  const leafOfNode = (node: string) => (Object.hasOwn(layout, node) ? layout[node]?.rails[0]?.leaf : undefined);
  const profileOf = (node: string) => fleet.recordOf(node).profile.name;
  const idle = names.filter((name) => !tested.has(name) && fleet.verdictOf(name).accepted && isFree(name));

  const partners = [...groupBy(nodes, (node) => `${profileOf(node)} ${leafOfNode(node)}`).values()].flatMap(
    ([node = '']) => {
      const gap = (other: string) => Math.abs((positions.get(other) ?? 0) - (positions.get(node) ?? 0));
      const alike = idle
        .filter((other) => !profileOf(node) || profileOf(other) === profileOf(node))
        .sort((a, b) => gap(a) - gap(b));
      const near = alike.filter((other) => leafOfNode(other) === leafOfNode(node)).slice(0, PARTNERS_A_LEAF);
      const far = alike.filter((other) => leafOfNode(other) !== leafOfNode(node));
      return [...near, ...far.slice(0, Math.max(PARTNERS_ELSEWHERE, PARTNERS_A_LEAF - near.length))];
    },
  );
  // A fault that showed only in a large group needs as large a one again.
  const bars = nodes.flatMap((node) =>
    fleet.recordOf(node).outcomes.flatMap(({ bar }) => (bar?.figure === 'nodes' ? bar.value : [])),
  );
  const profiles = new Set(nodes.map(profileOf));
  const chosen = unique([...partners, ...idle.filter((other) => profiles.has(profileOf(other)))]);
  return chosen.slice(0, Math.max(unique(partners).length, ...bars.map((size) => size - 1)));
}
