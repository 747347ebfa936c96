import { required } from '../../../shared/errors.ts';
import type { Cohort } from '../../judge/check.ts';
import { routableGidsOf } from '../../judge/checks/rdma-address.ts';
import { ipLanesOf } from '../../judge/link/ip-lanes.ts';
import { rdmaLanesOf } from '../../judge/link/rdma-lanes.ts';
import { railsOf } from '../../judge/rails.ts';
import { rdmaLimits } from '../../profiles/link-limits.ts';
import type { LaneGroup } from './lanes.ts';

/** For each tool. Longer than the 30 s that an InfiniBand retry error takes, or the line that names the cause would be lost. */
const DEADLINE_MS = 45_000;

/** One network after another, since they share the nodes' CPUs. */
export function ipNetworks(cohort: Cohort): LaneGroup[] {
  return cohort.memo(ipLanesOf).map((lane) => ({
    lanes: [lane],
    attempts: lane.attempts,
    taskFor: ({ pair }) => ({
      kind: 'ip',
      ...lane.task,
      members: pair.map((node) => ({ node, address: lane.addressOf(node) })),
      deadlineMs: DEADLINE_MS,
    }),
  }));
}

export function rdmaRails(cohort: Cohort): LaneGroup[] {
  const latency = rdmaLimits.of(cohort.profile).write?.maxLatencyUs !== undefined;
  function memberOf(node: string, rail: number) {
    const port = required(cohort.memo(railsOf).get(node)?.[rail]?.port, "the rail's port");
    // An IPv4 address for choice, as NCCL takes; a link-local one serves two nodes on one cable.
    const routable = routableGidsOf(port);
    const gid =
      routable.find(({ gid }) => gid.includes(':ffff:')) ??
      routable[0] ??
      port.gids?.find(({ type }) => type === 'RoCE v2');
    return { node, port: port.name, gidIndex: gid?.index ?? null };
  }
  return [
    {
      lanes: cohort.memo(rdmaLanesOf).lanes,
      attempts: cohort.attempts.filter(({ task }) => task.kind === 'rdma'),
      taskFor: ({ pair, ...placement }) => ({
        kind: 'rdma',
        members: pair.map((node) => memberOf(node, placement.rail)),
        latency,
        deadlineMs: DEADLINE_MS,
        ...placement,
      }),
    },
  ];
}
