import type { RunOptions } from '../../shared/run-options.ts';
import type { Plan } from '../../shared/verdict.ts';
import type { Fleet } from '../fleet/fleet.ts';
import type { RunSpec, Topology } from '../judge/evidence.ts';
import type { Profile } from '../profiles/profile.ts';
import type { Store } from '../store/store.ts';
import { freezeSpec } from './spec.ts';

export interface FleetRunRequest extends RunOptions {
  nodes: string[];
  profile: Profile | null;
  plan: Plan;
}

export interface RequestContext {
  fleet: Fleet;
  store: Store;
  /** The simulator's, in place of an imported one. */
  topology: Topology;
  /** Whether a retest may borrow the node. */
  isFree(node: string): boolean;
}

/** The spec of a run on this fleet. It holds the borrowed partners too. */
export function specOf(request: FleetRunRequest, { fleet, topology }: RequestContext): RunSpec {
  return freezeSpec({ ...request, scope: 'fleet', topology, recordOf: fleet.recordOf });
}
