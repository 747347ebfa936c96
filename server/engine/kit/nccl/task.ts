import { unique } from '../../../../shared/collections.ts';
import { COLLECTIVES, type Collective } from '../../../../shared/collectives.ts';
import type { BurnInLoad } from '../../../../shared/facts/gpu-tests.ts';
import type { Gpu } from '../../../../shared/gen/gpugate/v1/peer.ts';
import type { Cohort } from '../../model/check.ts';
import { isRack, needsRdma } from '../../model/hardware.ts';
import type { Profile } from '../../model/profile.ts';
import { bytesOf } from '../../model/profile.ts';
import type { BenchTask } from '../../model/run.ts';
import { sendersOf } from '../links.ts';
import { fabricPortsOf } from '../parts.ts';
import { ncclLimits } from './limits.ts';

export interface NcclMember {
  node: string;
  gpus: Gpu[];
  ports: string[];
  /** For a rail: its GPU, counted by PCI address. */
  gpuIndex?: number;
  /** For a rail: whether that GPU's way to the port is a detour. */
  isDetour?: boolean;
}

export interface NcclStep {
  collective: Collective;
  sizeBytes: number;
}

export interface NcclTask extends BenchTask {
  kind: 'nccl';
  /** In rank order. */
  members: NcclMember[];
  steps: NcclStep[];
  warmupIterations: number;
  iterations: number;
  settings: Record<string, string>;
  engine?: 'nccl-tests';
  /** For a burn-in: how long the step repeats, and beside what. */
  loadSeconds?: number;
  load?: BurnInLoad;
  /** Between nodes of one rack, with no network. */
  overNvlink?: boolean;
}

/** A queue pair sends on one member of a bond, and NCCL opens one by default. A site's own choice stands. */
function bondSettingsFor(cohort: Cohort, members: NcclMember[]) {
  const senders = Math.max(
    ...new Set(members.flatMap(({ node }) => fabricPortsOf(cohort, node).map(({ bond }) => sendersOf(bond)))),
  );
  const isSet = members.some(({ node }) => 'NCCL_IB_QPS_PER_CONNECTION' in ncclSettingsOn(cohort, node));
  return senders > 1 && !isSet ? { NCCL_IB_QPS_PER_CONNECTION: 2 * senders } : {};
}

/** What the site has set, wherever it has. */
export function ncclSettingsOn(cohort: Cohort, node: string): Record<string, string | number> {
  const { fileSettings, agentSettings } = cohort.factsOf(node).ncclSetup?.value ?? {};
  return { ...fileSettings, ...agentSettings, ...ncclLimits.of(cohort.profile).env };
}

/** In an NVLink rack, NCCL would otherwise leave the network idle. */
export const networkSettingsOf = (profile: Profile) =>
  isRack(profile) && needsRdma(profile) ? { NCCL_MNNVL_ENABLE: 0 } : {};

export function ncclTaskOf(cohort: Cohort, members: NcclMember[], steps: NcclStep[], stageSettings = {}): NcclTask {
  const { profile, spec } = cohort;
  const { iterations, warmupIterations, deadlineSeconds, env } = ncclLimits.of(profile);
  const settings = Object.fromEntries(
    Object.entries({ ...bondSettingsFor(cohort, members), ...env, ...stageSettings }).map(([name, value]) => [
      name,
      String(value),
    ]),
  );
  return {
    kind: 'nccl',
    members,
    steps,
    iterations,
    warmupIterations,
    settings,
    ...(spec.engine === 'nccl-tests' && { engine: spec.engine }),
    deadlineMs: Math.round(deadlineSeconds * 1000),
  };
}

/** All the node's GPUs, and all its fabric ports. */
export function wholeNode(cohort: Cohort, node: string): NcclMember {
  const gpus = (cohort.factsOf(node).gpus?.value?.gpus ?? []).flatMap(({ pciAddress, uuid }) =>
    pciAddress && uuid ? [{ pciAddress, uuid }] : [],
  );
  const ports = fabricPortsOf(cohort, node).map(({ name }) => name);
  return { node, gpus, ports };
}

interface CollectiveLimits {
  collectives: Collective[];
  size: string;
  minBusbwGBps: Partial<Record<Collective, number>>;
  minShare?: number;
  maxP99Us?: number;
}

/** Each collective in rising sizes up to the judged one, or without `sweep` at that size alone. */
export function stepsOf({ profile }: Cohort, limits: CollectiveLimits, sweep: boolean): NcclStep[] {
  const { from, factor } = ncclLimits.of(profile).sweep;
  const largest = bytesOf(limits.size);
  const sizes: number[] = [];
  if (sweep) for (let size = bytesOf(from); size < largest; size *= factor) sizes.push(size);
  const floored = COLLECTIVES.filter(
    (name) => limits.minBusbwGBps[name] ?? (name === 'all_reduce' && (limits.minShare ?? limits.maxP99Us)),
  );
  return unique([...limits.collectives, ...floored]).flatMap((collective) =>
    [...sizes, largest].map((sizeBytes) => ({ collective, sizeBytes })),
  );
}
