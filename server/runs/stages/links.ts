import { isPresent } from '../../../shared/collections.ts';
import { required } from '../../../shared/errors.ts';
import type { Cohort } from '../../judge/check.ts';
import { routableGidsOf } from '../../judge/checks/rdma-address.ts';
import type { RdmaEnd, Task } from '../../judge/evidence.ts';
import { crossingsOf } from '../../judge/link/cross-rail-analysis.ts';
import { incastAnalysisOf } from '../../judge/link/incast-analysis.ts';
import { ipLanesOf } from '../../judge/link/ip-lanes.ts';
import { rdmaLanesOf } from '../../judge/link/rdma-lanes.ts';
import { requiresGpuDirect } from '../../judge/nccl/limits.ts';
import { railsOf } from '../../judge/rails.ts';
import { needsGpus } from '../../profiles/hardware.ts';
import { rdmaLimits } from '../../profiles/link-limits.ts';
import type { LaneGroup } from './lanes.ts';

/** For each tool. Longer than the 30 s that an InfiniBand retry error takes, or the line that names the cause would be lost. */
export const LINK_DEADLINE_MS = 45_000;

/** One network after another, since they share the nodes' CPUs. */
export function ipNetworks(cohort: Cohort): LaneGroup[] {
  return cohort.memo(ipLanesOf).map((lane) => ({
    lanes: [lane],
    attempts: lane.attempts,
    taskFor: ({ pair }) => ({
      kind: 'ip',
      ...lane.task,
      members: pair.map((node) => ({ node, address: lane.addressOf(node) })),
      deadlineMs: LINK_DEADLINE_MS,
    }),
  }));
}

export function rdmaEndOf(cohort: Cohort, node: string, rail: number): RdmaEnd {
  const port = required(cohort.memo(railsOf).get(node)?.[rail]?.port, "the rail's port");
  // An IPv4 address for choice, as NCCL takes; a link-local one serves two nodes on one cable.
  const routable = routableGidsOf(port);
  const gid =
    routable.find(({ gid }) => gid.includes(':ffff:')) ??
    routable[0] ??
    port.gids?.find(({ type }) => type === 'RoCE v2');
  return { port: port.name, gidIndex: gid?.index ?? null };
}

/** The rail's GPU, where the profile uses GPUDirect and this node's perftest and driver can. */
export function gpuMemoryOf(cohort: Cohort, node: string, rail: number): RdmaEnd['gpuMemory'] {
  const { tools, host } = cohort.factsOf(node);
  const pciAddress = cohort.memo(railsOf).get(node)?.[rail]?.gpuAddress;
  const { peermemLoaded, openDriver } = host?.value?.gpuDirect ?? {};
  const { cuda, dmabuf } = tools?.value?.perftest ?? {};
  const wanted = needsGpus(cohort.profile) && requiresGpuDirect(cohort.profile);
  return wanted && pciAddress && cuda && (peermemLoaded || (dmabuf && openDriver))
    ? { pciAddress, dmabuf: !peermemLoaded }
    : undefined;
}

export function rdmaRails(cohort: Cohort): LaneGroup[] {
  const latency = cohort.spec.plan !== 'quick' || rdmaLimits.of(cohort.profile).write?.maxLatencyUs !== undefined;
  return [
    {
      lanes: cohort.memo(rdmaLanesOf).lanes,
      attempts: cohort.attempts.filter(({ task }) => task.kind === 'rdma'),
      taskFor({ pair, ...placement }) {
        const gpus = pair.map((node) => gpuMemoryOf(cohort, node, placement.rail));
        const members = pair.map((node, index) => ({
          node,
          ...rdmaEndOf(cohort, node, placement.rail),
          ...(gpus.every(isPresent) && { gpuMemory: gpus[index] }),
        }));
        return { kind: 'rdma', members, latency, deadlineMs: LINK_DEADLINE_MS, ...placement };
      },
    },
  ];
}

/** Only a few bytes cross, so a node may be in several at once. */
export const planCrossRail = (cohort: Cohort): Task[] =>
  cohort
    .memo(crossingsOf)
    .crossings.filter(({ state }) => state === 'open')
    .map(({ pair, rails }) => ({
      kind: 'cross-rail',
      rails,
      members: pair.map((node, index) => ({ node, ...rdmaEndOf(cohort, node, rails[index] ?? 0) })),
      deadlineMs: LINK_DEADLINE_MS,
    }));

export const planIncast = (cohort: Cohort): Task[] =>
  cohort.memo(incastAnalysisOf).groups.flatMap((group): Task[] => {
    const target = group.find(({ state }) => state === 'open');
    if (!target) return [];
    const members = [target.node, ...target.senders].map((node) => ({ node, ...rdmaEndOf(cohort, node, target.rail) }));
    return [{ kind: 'incast', rail: target.rail, members, deadlineMs: LINK_DEADLINE_MS }];
  });
