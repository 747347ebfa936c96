import { isPresent } from '../../../shared/collections.ts';
import { required } from '../../../shared/errors.ts';
import type { RdmaPort } from '../../../shared/facts/rdma.ts';
import type { Cohort } from '../../judge/check.ts';
import { routableGidsOf } from '../../judge/checks/rdma-address.ts';
import { roceLimits } from '../../judge/checks/roce.ts';
import type { RdmaEnd, Task } from '../../judge/evidence.ts';
import { crossingsOf } from '../../judge/link/cross-rail-analysis.ts';
import { incastAnalysisOf } from '../../judge/link/incast-analysis.ts';
import { ipLanesOf } from '../../judge/link/ip-lanes.ts';
import { loopbackAnalysisOf } from '../../judge/link/loopback-analysis.ts';
import { rdmaLanesOf } from '../../judge/link/rdma-lanes.ts';
import { ncclLimits, requiresGpuDirect } from '../../judge/nccl/limits.ts';
import { railsOf } from '../../judge/rails.ts';
import { needsGpus } from '../../profiles/hardware.ts';
import { rdmaLimits } from '../../profiles/link-limits.ts';
import type { LaneGroup } from './lanes.ts';

/** For each tool. Longer than the 30 s that an InfiniBand retry error takes, or the line that names the cause would be lost. */
export const LINK_DEADLINE_MS = 45_000;

const ECN_CAPABLE = 0b10;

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
  return { port: port.name, gidIndex: gid?.index ?? null, ...priorityOf(cohort, node, port) };
}

/** NCCL's own, where anything sets them. Otherwise those that the adapter's default tables put on the lossless priority. */
function priorityOf(
  cohort: Cohort,
  node: string,
  { linkLayer }: RdmaPort,
): Pick<RdmaEnd, 'trafficClass' | 'serviceLevel'> {
  const { fileSettings, agentSettings } = cohort.factsOf(node).ncclSetup?.value ?? {};
  const settings: Record<string, string | number> = {
    ...fileSettings,
    ...agentSettings,
    ...ncclLimits.of(cohort.profile).env,
  };
  const setting = (name: string, most: number) =>
    [Number(settings[name])].find((value) => Number.isInteger(value) && value >= 0 && value <= most);
  const serviceLevel = setting('NCCL_IB_SL', 15);
  if (linkLayer !== 'Ethernet') return { serviceLevel };
  const { priority } = roceLimits.of(cohort.profile);
  const trafficClass =
    setting('NCCL_IB_TC', 255) ?? (priority === undefined ? undefined : (priority << 5) | ECN_CAPABLE);
  return { trafficClass, serviceLevel: serviceLevel ?? priority };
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
        // Only where it has worked in loopback: between two nodes, perftest's own trouble with CUDA would look like the port's.
        const gpus = pair.map((node) =>
          cohort.memo(loopbackAnalysisOf).fromGpu.has(`${node} ${placement.rail}`)
            ? gpuMemoryOf(cohort, node, placement.rail)
            : undefined,
        );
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
