import type { FactKind } from '../../../shared/facts/index.ts';
import { PLANS, type Plan } from '../../../shared/verdict.ts';
import type { Profile } from '../../profiles/profile.ts';
import type { Check } from '../check.ts';
import { type RunSpec, SCOPES, type Scope } from '../evidence.ts';
import { burnIn } from './burn-in.ts';
import { dcgm } from './dcgm.ts';
import { gpuCount } from './gpu-count.ts';
import { gpuDriver } from './gpu-driver.ts';
import { gpuFabric } from './gpu-fabric.ts';
import { gpuIdle } from './gpu-idle.ts';
import { gpuLeftovers } from './gpu-leftovers.ts';
import { gpuMemory } from './gpu-memory.ts';
import { gpuMode } from './gpu-mode.ts';
import { gpuPcie } from './gpu-pcie.ts';
import { gpuCopies, gpuMatrix, gpuPattern } from './gpu-tests.ts';
import { gpuThermal } from './gpu-thermal.ts';
import { gpuTopology } from './gpu-topology.ts';
import { gpudirect } from './gpudirect.ts';
import { hostClock } from './host-clock.ts';
import { hostCpu } from './host-cpu.ts';
import { hostMemlock, slurmMemlock } from './host-memlock.ts';
import { hostMounts } from './host-mounts.ts';
import { hostServices } from './host-services.ts';
import { hostSize } from './host-size.ts';
import { ipLinks } from './ip-links.ts';
import { kernel } from './kernel.ts';
import { ncclAllNodes } from './nccl-all-nodes.ts';
import { ncclNode } from './nccl-node.ts';
import { ncclSettings } from './nccl-settings.ts';
import { networks } from './networks.ts';
import { nvlink } from './nvlink.ts';
import { pciAcs } from './pci-acs.ts';
import { probe } from './probe.ts';
import { profileChosen } from './profile-chosen.ts';
import { rail } from './rail.ts';
import { rdmaAddress } from './rdma-address.ts';
import { rdmaCable } from './rdma-cable.ts';
import { rdmaCabling } from './rdma-cabling.ts';
import { rdmaCount } from './rdma-count.ts';
import { rdmaCounters } from './rdma-counters.ts';
import { rdmaCrossRail } from './rdma-cross-rail.ts';
import { rdmaLoopback } from './rdma-loopback.ts';
import { rdmaMtu } from './rdma-mtu.ts';
import { rdmaPcie } from './rdma-pcie.ts';
import { rdmaPort } from './rdma-port.ts';
import { rdmaWrite } from './rdma-write.ts';
import { containerReady, kubernetesReady, slurmReady } from './readiness.ts';
import { roce } from './roce.ts';
import { roceIncast } from './roce-incast.ts';
import { savedDcgm } from './saved-dcgm.ts';
import { savedIbstat } from './saved-ibstat.ts';
import { savedIperf3 } from './saved-iperf3.ts';
import { savedNcclLog } from './saved-nccl-log.ts';
import { savedNcclTests } from './saved-nccl-tests.ts';
import { savedPerftest } from './saved-perftest.ts';
import { savedSlurmTopology, savedTopology } from './saved-topology.ts';
import { sharp } from './sharp.ts';
import { siteChecks } from './site-checks.ts';
import { underLoad } from './under-load.ts';
import { uniformity } from './uniformity.ts';
import { versions } from './versions.ts';

/** Every check, each after those that it depends on. The profile's schema and docs/checks.md derive from this. */
export const CHECKS: readonly Check<FactKind>[] = [
  probe,
  gpuDriver,
  profileChosen,
  gpuCount,
  gpuMemory,
  gpuThermal,
  gpuMode,
  gpuPcie,
  gpuFabric,
  nvlink,
  gpuTopology,
  gpuLeftovers,
  kernel,
  rdmaCount,
  rdmaPort,
  rdmaAddress,
  rdmaMtu,
  rdmaPcie,
  rdmaCounters,
  rdmaCable,
  roce,
  pciAcs,
  gpudirect,
  sharp,
  versions,
  hostSize,
  hostCpu,
  hostClock,
  hostMemlock,
  slurmMemlock,
  hostMounts,
  hostServices,
  networks,
  ncclSettings,
  containerReady,
  slurmReady,
  kubernetesReady,
  siteChecks,
  uniformity,
  rdmaCabling,
  gpuIdle,
  gpuPattern,
  gpuCopies,
  gpuMatrix,
  dcgm,
  rdmaLoopback,
  ncclNode,
  ipLinks,
  rdmaWrite,
  rail,
  rdmaCrossRail,
  roceIncast,
  ncclAllNodes,
  burnIn,
  underLoad,
  savedNcclTests,
  savedNcclLog,
  savedPerftest,
  savedIperf3,
  savedDcgm,
  savedIbstat,
  savedTopology,
  savedSlurmTopology,
];

const CHECKS_BY_ID = new Map(CHECKS.map((check) => [check.id, check]));

export const isRequired = (check: Check<FactKind>, profile: Profile): boolean => check.requiredBy?.(profile) ?? true;

export function checksIn(profile: Profile, scope: Scope, plan: Plan): Check<FactKind>[] {
  return CHECKS.filter(
    (check) =>
      !check.savedOnly &&
      isRequired(check, profile) &&
      SCOPES.indexOf(check.scope ?? 'probes') <= SCOPES.indexOf(scope) &&
      PLANS.indexOf(check.plan ?? 'quick') <= PLANS.indexOf(plan),
  );
}

export const isBenchmark = ({ isGuard, scope = 'probes' }: Check<FactKind>): boolean => scope !== 'probes' && !isGuard;

export const checkWithId = (id: string): Check<FactKind> | undefined => CHECKS_BY_ID.get(id);

/** With `only`: every probe's check, the named benchmarks, and those that they depend on. */
export function checksOfRun(profile: Profile, { scope, plan, only }: RunSpec): Check<FactKind>[] {
  const checks = checksIn(profile, scope, plan);
  if (!only) return checks;
  const wanted = new Set(only);
  for (const { id, dependsOn } of checks.toReversed())
    if (wanted.has(id)) for (const each of dependsOn) wanted.add(each);
  return checks.filter((check) => !isBenchmark(check) || wanted.has(check.id));
}
