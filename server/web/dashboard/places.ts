import type { Services } from '../../http/api.ts';
import { NO_PROFILE } from '../../profiles/profile.ts';

export interface NodePlace {
  rack: string | null;
  /** Of its first rail. */
  leaf: string | null;
}

export function placesOf({ fleet, runs }: Services): Map<string, NodePlace> {
  const nodes = fleet.names();
  const { topology } = runs.specFor({ nodes, profile: NO_PROFILE, plan: 'quick' });
  return new Map(nodes.map((node) => [node, { rack: null, leaf: topology[node]?.[0] ?? null }]));
}
