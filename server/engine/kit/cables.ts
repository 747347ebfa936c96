import { naturalOrder, range, unique } from '../../../shared/collections.ts';
import type { Facts } from '../../../shared/facts/index.ts';
import type { RdmaPort } from '../../../shared/facts/rdma.ts';
import { plainGuid } from '../../../shared/topology.ts';
import type { Cohort } from '../model/check.ts';
import type { FarEnd } from '../model/layout.ts';

/** A bond's cables may end on two switches, which then count as one leaf. */
export function neighbourOf({ roce, lldp }: Facts, port: RdmaPort): FarEnd | undefined {
  const names = roce?.value?.interfaces.filter((each) => each.port === port.name).map(({ name }) => name) ?? [];
  const ends =
    lldp?.value?.neighbours
      .filter((each) => names.includes(each.interface))
      .sort((a, b) => naturalOrder(a.switch, b.switch)) ?? [];
  if (ends.length === 0 || ends.length < names.length) return undefined;
  return {
    leaf: unique(ends.map((end) => end.switch)).join('+'),
    switchPort: ends.flatMap((end) => end.port ?? []).join('+') || undefined,
  };
}

/** By node and rail. What LLDP says now beats an imported cable, which beats a stated leaf. */
export function farEndsIn(
  cohort: Cohort,
  railsByNode: Map<string, { port: RdmaPort | null }[]>,
): Map<string, (FarEnd | undefined)[]> {
  const { topology, cables = [] } = cohort.spec;
  const byPort = new Map(cables.map((cable) => [`${cable.guid}:${cable.port}`, cable]));
  return new Map(
    cohort.nodes.map((node) => {
      const stated = Object.hasOwn(topology, node) ? topology[node] : undefined;
      const rails = railsByNode.get(node) ?? [];
      const ends = range(Math.max(1, rails.length)).map((rail) => {
        const port = rails[rail]?.port;
        const seen =
          port &&
          (neighbourOf(cohort.factsOf(node), port) ??
            byPort.get(`${plainGuid(port.guid ?? '')}:${port.name.split(':')[1]}`));
        const leaf = stated?.length === 1 ? stated[0] : stated?.[rail];
        return seen || (leaf ? { leaf } : undefined);
      });
      return [node, ends];
    }),
  );
}
