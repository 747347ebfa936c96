import { z } from 'zod';
import { required } from '../../../shared/errors.ts';
import type { RdmaLink } from '../../../shared/facts/links.ts';
import type { RdmaPort } from '../../../shared/facts/rdma.ts';
import type { RdmaSpec } from '../../../shared/gen/gpugate/v1/peer.ts';
import type { Cohort } from '../model/check.ts';
import { FULL_MEMBER, needsGpus, partitionLimits } from '../model/hardware.ts';
import { type Metric, measuredAs, type Value } from '../model/metric.ts';
import type { FindingDetails } from '../model/outcome.ts';
import { defineLimits, shareSchema } from '../model/profile.ts';
import type { Limit } from '../model/reading.ts';
import type { MemberResult } from '../model/run.ts';
import { type Found, troubled } from './attempts.ts';
import { linkCodes } from './codes.ts';
import { PORT_COUNTERS } from './counters.ts';
import { lineRateGbpsOf, railsOn } from './layout.ts';
import { sendersOf } from './links.ts';
import { requiresGpuDirect } from './nccl/limits.ts';
import { ncclSettingsOn } from './nccl/task.ts';
import { profileCeiling, profileFloor } from './readings.ts';
import { roceLimits, routableGidsOf } from './roce.ts';

// What the benchmarks that run ib_write_bw and ib_write_lat share.

const ECN_CAPABLE = 0b10;
const QUEUE_PAIRS_A_MEMBER = 8;

const perftestLimits = (where: string) =>
  z
    .strictObject({
      minShare: shareSchema.optional().describe(`The floor for ib_write_bw ${where}, as a share of a port's line rate`),
      maxLatencyUs: z
        .number()
        .positive()
        .optional()
        .describe(`The typical latency of ib_write_lat ${where}, at its smallest size`),
    })
    .optional();

/** They hold for a live run and for saved output alike. */
export const rdmaLimits = defineLimits('rdma', {
  write: perftestLimits('between nodes'),
  loopback: perftestLimits('in loopback'),
});

export const WRITE: Metric = { figure: 'write', label: 'RDMA write', unit: 'Gb/s', better: 'more' };
export const GPU_WRITE: Metric = {
  figure: 'write-gpu',
  label: 'RDMA write from GPU memory',
  unit: 'Gb/s',
  better: 'more',
};
export const LATENCY: Metric = { figure: 'latency', label: 'RDMA write latency', unit: 'us', better: 'less' };

type Section = 'write' | 'loopback';

/** The section's floor holds for each of these writes. */
export function perftestLimitsOf(cohort: Cohort, section: Section, writes: Metric[]): Limit[] {
  const { profile } = cohort;
  const { minShare, maxLatencyUs } = rdmaLimits.of(profile)[section] ?? {};
  const floorGbps = minShare && minShare * (cohort.memo(lineRateGbpsOf) ?? 0);
  return [
    ...writes.flatMap(({ figure }) => profileFloor(profile, `rdma.${section}.minShare`, figure, floorGbps)),
    ...profileCeiling(profile, `rdma.${section}.maxLatencyUs`, LATENCY.figure, maxLatencyUs),
  ];
}

export const measuresLatency = ({ spec, profile }: Cohort, section: Section): boolean =>
  spec.plan !== 'quick' || rdmaLimits.of(profile)[section]?.maxLatencyUs !== undefined;

export const PERFTEST_TOOLS = ['ib_write_bw', 'ib_write_lat'];

export const hasPerftest = (cohort: Cohort, node: string): boolean =>
  PERFTEST_TOOLS.every((tool) => cohort.factsOf(node).tools?.value?.installed.includes(tool));

export const perftestKind = {
  metrics: [WRITE, GPU_WRITE, LATENCY],
  toolError: (details: FindingDetails) => linkCodes.error('peer.failed', details),
  countersOf: () => PORT_COUNTERS,
};

export interface RdmaEnd {
  port: string;
  gidIndex: number | null;
  trafficClass?: number;
  serviceLevel?: number;
  pkeyIndex?: number;
  queuePairs?: number;
  gpuMemory?: { pciAddress: string; dmabuf: boolean };
}

export type RdmaMember = RdmaEnd & { node: string };

export function rdmaEndOf(cohort: Cohort, node: string, rail: number): RdmaEnd {
  const port = required(railsOn(cohort, node)[rail]?.port, "the rail's port");
  // An IPv4 address for choice, as NCCL takes; a link-local one serves two nodes on one cable.
  const routable = routableGidsOf(port);
  const gid =
    routable.find(({ gid }) => gid.includes(':ffff:')) ??
    routable[0] ??
    port.gids?.find(({ type }) => type === 'RoCE v2');
  return { port: port.name, gidIndex: gid?.index ?? null, ...priorityOf(cohort, node, port) };
}

export const rdmaMemberOf = (cohort: Cohort, node: string, rail: number): RdmaMember => ({
  node,
  ...rdmaEndOf(cohort, node, rail),
});

/** A queue pair sends on one member of a bond, chosen by a hash, so a few may all share one. Every end must ask alike. */
export function withQueuePairs(cohort: Cohort, rail: number, members: RdmaMember[]): RdmaMember[] {
  const senders = Math.min(...members.map(({ node }) => sendersOf(railsOn(cohort, node)[rail]?.port?.bond)));
  return senders > 1 ? members.map((member) => ({ ...member, queuePairs: QUEUE_PAIRS_A_MEMBER * senders })) : members;
}

/** NCCL's own, where anything sets them. Otherwise the profile's partition, or what the adapter's default tables put on the lossless priority. */
function priorityOf(
  cohort: Cohort,
  node: string,
  { linkLayer, pkeys, pkeyIndexes }: RdmaPort,
): Pick<RdmaEnd, 'trafficClass' | 'serviceLevel' | 'pkeyIndex'> {
  const settings = ncclSettingsOn(cohort, node);
  const setting = (name: string, most: number) =>
    [Number(settings[name])].find((value) => Number.isInteger(value) && value >= 0 && value <= most);
  const serviceLevel = setting('NCCL_IB_SL', 15);
  if (linkLayer !== 'Ethernet') {
    const { partitionKey } = partitionLimits.of(cohort.profile);
    const stated = partitionKey && pkeyIndexes?.[pkeys?.indexOf(partitionKey | FULL_MEMBER) ?? -1];
    return { serviceLevel, pkeyIndex: (setting('NCCL_IB_PKEY', 65_535) ?? stated) || undefined };
  }
  const { priority } = roceLimits.of(cohort.profile);
  const trafficClass =
    setting('NCCL_IB_TC', 255) ?? (priority === undefined ? undefined : (priority << 5) | ECN_CAPABLE);
  return { trafficClass, serviceLevel: serviceLevel ?? priority };
}

/** The rail's GPU, where the profile uses GPUDirect and this node's perftest and driver can. */
export function gpuMemoryOf(cohort: Cohort, node: string, rail: number): RdmaEnd['gpuMemory'] {
  const { tools, host } = cohort.factsOf(node);
  const pciAddress = railsOn(cohort, node)[rail]?.ways[0]?.gpuAddress;
  const { peermemLoaded, openDriver } = host?.value?.gpuDirect ?? {};
  const { cuda, dmabuf } = tools?.value?.perftest ?? {};
  const wanted = needsGpus(cohort.profile) && requiresGpuDirect(cohort.profile);
  return wanted && pciAddress && cuda && (peermemLoaded || (dmabuf && openDriver))
    ? { pciAddress, dmabuf: !peermemLoaded }
    : undefined;
}

export const rdmaSpec = (
  { port, gidIndex, trafficClass, serviceLevel, pkeyIndex, queuePairs, gpuMemory }: RdmaEnd,
  listens: boolean,
  latency: boolean,
): RdmaSpec => ({
  listens,
  port,
  gidIndex: gidIndex ?? undefined,
  latency,
  trafficClass,
  serviceLevel,
  pkeyIndex,
  queuePairs,
  gpuMemory,
  reachOnly: false,
});

type TestName = RdmaLink['tests'][number]['name'];

export const rdmaTestsAsked = (writes: TestName[], latency: boolean, gpuMemory: RdmaEnd['gpuMemory']): TestName[] => [
  ...writes,
  ...(latency ? ['latency' as const] : []),
  ...(gpuMemory ? ['write-gpu' as const] : []),
];

export const rdmaTestsIn = (result?: MemberResult): RdmaLink['tests'] => result?.facts.rdmaLink?.value?.tests ?? [];

export function foundByPerftest(asked: TestName[], tests: RdmaLink['tests'], where = ''): Found {
  const broken = tests.find(({ value }) => value === null);
  const from = broken?.name === 'write-gpu' ? 'from GPU memory, ' : '';
  if (broken || asked.some((name) => !tests.some((test) => test.name === name)))
    return troubled(from + (broken?.error ?? 'perftest did not run every test'), broken?.hung);

  const least = (metric: Metric, names: TestName[], label = metric.label): Value[] => {
    const own = tests.flatMap(({ name, value }) => (names.includes(name) ? (value ?? []) : []));
    return own.length > 0 ? [measuredAs(metric, Math.min(...own), label + where)] : [];
  };
  const values = [
    ...least(WRITE, ['write', 'write-back'], WRITE.label + (asked.includes('write-back') ? ', the slower way' : '')),
    ...least(LATENCY, ['latency']),
    ...least(GPU_WRITE, ['write-gpu']),
  ];
  return { trouble: null, values };
}
