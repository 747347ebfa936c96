import { groupBy, range } from '../../shared/collections.ts';
import type { RunOptions } from '../../shared/run-options.ts';
import type { NodePlace } from '../../shared/topology.ts';
import type { Plan } from '../../shared/verdict.ts';
import type { Profile } from '../engine/model/profile.ts';
import type { RunSpec, Topology } from '../engine/model/run.ts';
import { partnersFor, planNeededBy, type RetestContext } from './retest.ts';
import { freezeSpec } from './spec.ts';

export interface FleetRunRequest extends RunOptions {
  nodes: string[];
  profile: Profile | null;
  plan: Plan;
}

/** The spec of a run on this fleet. It holds the borrowed partners too. */
export function specOf(request: FleetRunRequest, context: RetestContext): RunSpec {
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
    topology: statedLeaves(stored.places),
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
