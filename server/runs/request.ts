import { cachedBy, groupBy, groupsOf, range, unique } from '../../shared/collections.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import type { RunOptions } from '../../shared/run-options.ts';
import type { Cable, NodePlace } from '../../shared/topology.ts';
import type { Plan } from '../../shared/verdict.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import { tallyOf } from '../engine/judge/infer.ts';
import { hasSameLimits, limitAt, type Profile } from '../engine/model/profile.ts';
import { type RunSpec, type Scope, type Topology, testedNodesOf } from '../engine/model/run.ts';
import { outlasts } from '../engine/verdict/accrual.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { debtsOf } from './debts.ts';
import { partnersFor, planNeededBy, type RetestContext } from './retest.ts';
import { freezeSpec } from './spec.ts';

export interface FleetRunRequest extends RunOptions, Pick<RunSpec, 'launch' | 'scheduled'> {
  nodes: string[];
  profile: Profile | null;
  plan: Plan;
  /** For a retest: nodes to borrow once they are free, which the run then waits for. */
  partners?: string[];
}

// Live health asks for a spec each time that it probes a node.
const leavesIn = cachedBy(statedLeaves);
const cablesByHost = cachedBy((cables: readonly Cable[]) => groupBy(cables, ({ host }) => host));

/** The spec of a run on this fleet. It holds the borrowed partners too. */
export function specOf(
  { partners, ...request }: FleetRunRequest,
  context: RetestContext,
  scope: Scope = 'fleet',
): RunSpec {
  const { fleet, store } = context;
  const stored = store.topology.get();
  const debts = scope === 'fleet' ? debtsOf(request.nodes, fleet) : [];
  const owed = request.retest && planNeededBy(request, fleet, context.nowMs);
  const borrowed = owed ? partnersFor({ ...request, ...owed }, debts, context, partners) : [];
  const nodes = [...request.nodes, ...borrowed];
  const members = new Set(nodes);
  const isOutside = (host = '') => fleet.has(host) && !members.has(host);
  return freezeSpec({
    ...request,
    ...(owed && { ...owed, borrowed }),
    ...(partners && { whenFree: true }),
    ...(debts.length > 0 && { debts }),
    nodes,
    scope,
    ...(scope === 'fleet' && { elsewhere: restOf(fleet, members) }),
    topology: leavesIn(stored.places),
    cables: [...cablesByHost(stored.cables)].flatMap(([host, own]) => (isOutside(host) ? [] : own)),
    slowLinks: stored.slowLinks,
    recordOf: fleet.recordOf,
  });
}

/** The costly evidence that a run would end by having other limits, in words. */
export function discardedBy(spec: RunSpec, fleet: Fleet): string | undefined {
  const { profile } = spec;
  if (!profile) return undefined;
  const lost = testedNodesOf(spec).flatMap((node) => {
    const record = fleet.recordOf(node);
    const checks = record.outcomes.flatMap((each) => (outlasts(CATALOGUE, each) ? each.check : []));
    return checks.length > 0 && !hasSameLimits(record.profile, filledLike(profile, record.profile))
      ? { node, checks, was: record.profile.name }
      : [];
  });
  if (lost.length === 0) return undefined;
  const [checks, names] = [unique(lost.flatMap((each) => each.checks)), unique(lost.map(({ was }) => was))];
  return `the passed ${checks.join(' and ')} of ${compressHostlist(lost.map(({ node }) => node))}, since its limits are not those that they passed under (${names.join(', ')})`;
}

/** What a profile leaves to the fleet will most likely come out as it did before. */
function filledLike(profile: Profile, former: Profile): Profile {
  const filled = { ...profile };
  for (const path of profile.inferred ?? []) {
    const [section = '', key = ''] = path.split('.');
    filled[section] = Object.assign({}, filled[section], { [key]: limitAt(former, path) });
  }
  return filled;
}

function restOf(fleet: Fleet, members: ReadonlySet<string>): RunSpec['elsewhere'] {
  const others = fleet.names().filter((node) => !members.has(node));
  const accepted = others.map((node) => fleet.gateVerdictOf(node)).filter(({ accepted }) => accepted);
  return {
    equipment: tallyOf(others.map((node) => fleet.recordOf(node).equipment)),
    accepted: Object.fromEntries(
      groupsOf(accepted, ({ profile }) => profile).map((own) => [own[0].profile, own.length]),
    ),
  };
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
