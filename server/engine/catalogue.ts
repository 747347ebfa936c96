import { required } from '../../shared/errors.ts';
import { PLANS } from '../../shared/verdict.ts';
import { burnIn } from './benchmarks/burn-in/index.ts';
import { dcgm } from './benchmarks/dcgm/index.ts';
import { gpuCopies, gpuMatrix, gpuPattern } from './benchmarks/gpu/index.ts';
import { hostMemory } from './benchmarks/host-memory/index.ts';
import { ipLinks } from './benchmarks/ip/index.ts';
import { ncclAllNodes } from './benchmarks/nccl-all-nodes/index.ts';
import { ncclNode } from './benchmarks/nccl-node/index.ts';
import { ncclRack } from './benchmarks/nccl-rack/index.ts';
import { rail } from './benchmarks/nccl-rail/index.ts';
import { ncclScale } from './benchmarks/nccl-scale/index.ts';
import { rdmaCrossRail } from './benchmarks/rdma-cross-rail/index.ts';
import { rdmaLoopback } from './benchmarks/rdma-loopback/index.ts';
import { rdmaWrite } from './benchmarks/rdma-write/index.ts';
import { roceIncast } from './benchmarks/roce-incast/index.ts';
import { siteBenchmarks } from './benchmarks/site/index.ts';
import { storage } from './benchmarks/storage/index.ts';
import { training } from './benchmarks/training/index.ts';
import { gpuCount } from './checks/gpu-count.ts';
import { gpuDriver } from './checks/gpu-driver.ts';
import { gpuFabric } from './checks/gpu-fabric.ts';
import { gpuIdle } from './checks/gpu-idle.ts';
import { gpuLeftovers } from './checks/gpu-leftovers.ts';
import { gpuMemory } from './checks/gpu-memory.ts';
import { gpuMode } from './checks/gpu-mode.ts';
import { gpuPcie } from './checks/gpu-pcie.ts';
import { gpuThermal } from './checks/gpu-thermal.ts';
import { gpuTopology } from './checks/gpu-topology.ts';
import { gpudirect } from './checks/gpudirect.ts';
import { hostClock } from './checks/host-clock.ts';
import { hostCpu } from './checks/host-cpu.ts';
import { hostMemlock, slurmMemlock } from './checks/host-memlock.ts';
import { hostMounts } from './checks/host-mounts.ts';
import { hostServices } from './checks/host-services.ts';
import { hostSize } from './checks/host-size.ts';
import { imex } from './checks/imex.ts';
import { kernel } from './checks/kernel.ts';
import { ncclSettings } from './checks/nccl-settings.ts';
import { networks } from './checks/networks.ts';
import { nvlink } from './checks/nvlink.ts';
import { pciAcs } from './checks/pci-acs.ts';
import { probe } from './checks/probe.ts';
import { profileChosen } from './checks/profile-chosen.ts';
import { rdmaAddress } from './checks/rdma-address.ts';
import { rdmaCable } from './checks/rdma-cable.ts';
import { rdmaCabling } from './checks/rdma-cabling.ts';
import { rdmaCount, rdmaLayout } from './checks/rdma-count.ts';
import { rdmaCounters } from './checks/rdma-counters.ts';
import { rdmaMtu } from './checks/rdma-mtu.ts';
import { rdmaPcie } from './checks/rdma-pcie.ts';
import { rdmaPort } from './checks/rdma-port.ts';
import { containerReady, kubernetesReady, slurmReady } from './checks/readiness.ts';
import { roce } from './checks/roce.ts';
import { savedDcgm } from './checks/saved-dcgm.ts';
import { savedGpuBurn } from './checks/saved-gpu-burn.ts';
import { savedNvbandwidth, savedP2pTest } from './checks/saved-gpu-copies.ts';
import { savedIbstat } from './checks/saved-ibstat.ts';
import { savedIperf3 } from './checks/saved-iperf3.ts';
import { savedJobLog } from './checks/saved-job-log.ts';
import { savedLspci } from './checks/saved-lspci.ts';
import { savedNcclLog } from './checks/saved-nccl-log.ts';
import { savedNcclTests } from './checks/saved-nccl-tests.ts';
import { savedPerftest } from './checks/saved-perftest.ts';
import { savedSlurmTopology, savedTopology } from './checks/saved-topology.ts';
import { savedVerdicts } from './checks/saved-verdicts.ts';
import { sharp } from './checks/sharp.ts';
import { siteChecks } from './checks/site-checks.ts';
import { underLoad } from './checks/under-load.ts';
import { uniformity } from './checks/uniformity.ts';
import { versions } from './checks/versions.ts';
import { type AnyCheck, type Catalogue, isBenchmark, isIncluded } from './model/check.ts';
import { SCOPES } from './model/run.ts';

/** Each comes after those that it depends on, and benchmarks run in this order: every layer before those that rest on it. */
const CHECKS: readonly AnyCheck[] = [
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
  imex,
  gpuLeftovers,
  kernel,
  rdmaLayout,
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
  hostMemory,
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
  ncclRack,
  ncclScale,
  training,
  storage,
  siteBenchmarks,
  burnIn,
  underLoad,
  savedNcclTests,
  savedNcclLog,
  savedJobLog,
  savedGpuBurn,
  savedNvbandwidth,
  savedP2pTest,
  savedLspci,
  savedVerdicts,
  savedPerftest,
  savedIperf3,
  savedDcgm,
  savedIbstat,
  savedTopology,
  savedSlurmTopology,
];

const benchmarks = CHECKS.filter(isBenchmark);
const checksById = new Map(CHECKS.map((check) => [check.id, check]));
const taskKinds = new Map(benchmarks.map(({ task }) => [task.kind, task]));

/** The one list of checks and benchmarks. The profile's schema and the manual's tables derive from it. */
export const CATALOGUE: Catalogue = {
  checks: CHECKS,
  benchmarks,
  checkWithId: (id) => checksById.get(id),
  kindOf: ({ kind }) => required(taskKinds.get(kind), `the kind of task ${kind}`),
  checksIn: (profile, scope, plan) =>
    CHECKS.filter(
      (check) =>
        !check.savedOnly &&
        isIncluded(check, profile) &&
        SCOPES.indexOf(check.scope ?? 'probes') <= SCOPES.indexOf(scope) &&
        PLANS.indexOf(check.plan ?? 'quick') <= PLANS.indexOf(plan),
    ),
};
