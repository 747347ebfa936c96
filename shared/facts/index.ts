import { z } from 'zod';
import { bootLogSchema } from './boot-log.ts';
import { dcgmiDiagSchema } from './dcgmi-diag.ts';
import { cablesSchema, lldpSchema, roceSchema, switchPortsSchema } from './fabric.ts';
import { gpuTestsSchema } from './gpu-tests.ts';
import { gpuTopologySchema } from './gpu-topology.ts';
import { gpusSchema } from './gpus.ts';
import { hostSchema, mountsSchema, processesSchema } from './host.ts';
import { hostMemorySchema } from './host-memory.ts';
import { ibnetdiscoverSchema } from './ibnetdiscover.ts';
import { ibstatSchema } from './ibstat.ts';
import { ibvDevinfoSchema } from './ibv-devinfo.ts';
import { ipAddrSchema, ipRouteSchema } from './ip.ts';
import { iperf3Schema } from './iperf3.ts';
import { jobLogSchema } from './job-log.ts';
import { jobProcessesSchema, rasReportsSchema } from './job-state.ts';
import { ipLinkSchema, rdmaLinkSchema, rdmaLoopbackSchema } from './links.ts';
import { ncclLogSchema, ncclSchema } from './nccl.ts';
import { ncclLaunchSchema } from './nccl-launch.ts';
import { ncclTestsSchema } from './nccl-tests.ts';
import { nvlinkSchema } from './nvlink.ts';
import { pciSchema } from './pci.ts';
import { perftestSchema } from './perftest.ts';
import { rdmaSchema } from './rdma.ts';
import { gpuBurnSchema, lspciSchema, nvbandwidthSchema, p2pTestSchema, verdictsSchema } from './saved-tools.ts';
import { siteFiguresSchema } from './site.ts';
import { slurmTopologySchema } from './slurm-topology.ts';
import {
  devicesSchema,
  fabricManagerSchema,
  imexSchema,
  ncclSetupSchema,
  offeredGpusSchema,
  sharpSchema,
  siteChecksSchema,
} from './software.ts';
import { storageSchema } from './storage.ts';
import { cublasSchema, toolsSchema } from './tools.ts';
import { trainingSchema } from './training.ts';

/** Every kind of fact. Raise a version when a schema changes so that older stored facts no longer fit it. */
export const FACTS = {
  gpus: { version: 1, schema: gpusSchema },
  pci: { version: 1, schema: pciSchema },
  rdma: { version: 1, schema: rdmaSchema },
  nccl: { version: 1, schema: ncclSchema },
  ipLink: { version: 1, schema: ipLinkSchema },
  rdmaLink: { version: 1, schema: rdmaLinkSchema },
  rdmaLoopback: { version: 1, schema: rdmaLoopbackSchema },
  gpuTests: { version: 1, schema: gpuTestsSchema },
  hostMemory: { version: 1, schema: hostMemorySchema },
  storage: { version: 1, schema: storageSchema },
  training: { version: 1, schema: trainingSchema },
  site: { version: 1, schema: siteFiguresSchema },
  ncclLaunch: { version: 1, schema: ncclLaunchSchema },
  tools: { version: 1, schema: toolsSchema },
  cublas: { version: 1, schema: cublasSchema },
  nvlink: { version: 1, schema: nvlinkSchema },
  gpuTopology: { version: 1, schema: gpuTopologySchema },
  fabricManager: { version: 1, schema: fabricManagerSchema },
  imex: { version: 1, schema: imexSchema },
  bootLog: { version: 1, schema: bootLogSchema },
  verbs: { version: 1, schema: ibvDevinfoSchema },
  roce: { version: 1, schema: roceSchema },
  lldp: { version: 1, schema: lldpSchema },
  cables: { version: 1, schema: cablesSchema },
  switchPorts: { version: 1, schema: switchPortsSchema },
  sharp: { version: 1, schema: sharpSchema },
  host: { version: 1, schema: hostSchema },
  processes: { version: 1, schema: processesSchema },
  mounts: { version: 1, schema: mountsSchema },
  interfaces: { version: 1, schema: ipAddrSchema },
  routes: { version: 1, schema: ipRouteSchema },
  ncclSetup: { version: 1, schema: ncclSetupSchema },
  devices: { version: 1, schema: devicesSchema },
  container: { version: 1, schema: offeredGpusSchema },
  slurm: { version: 1, schema: offeredGpusSchema },
  kubernetes: { version: 1, schema: offeredGpusSchema },
  siteChecks: { version: 1, schema: siteChecksSchema },
  jobProcesses: { version: 1, schema: jobProcessesSchema },
  ras: { version: 1, schema: rasReportsSchema },
  ncclTests: { version: 1, schema: ncclTestsSchema },
  ncclLog: { version: 1, schema: ncclLogSchema },
  jobLog: { version: 1, schema: jobLogSchema },
  gpuBurn: { version: 1, schema: gpuBurnSchema },
  lspci: { version: 1, schema: lspciSchema },
  nvbandwidth: { version: 1, schema: nvbandwidthSchema },
  p2pTest: { version: 1, schema: p2pTestSchema },
  verdicts: { version: 1, schema: verdictsSchema },
  perftest: { version: 1, schema: perftestSchema },
  iperf3: { version: 1, schema: iperf3Schema },
  dcgm: { version: 1, schema: dcgmiDiagSchema },
  ibstat: { version: 1, schema: ibstatSchema },
  ibnetdiscover: { version: 1, schema: ibnetdiscoverSchema },
  slurmTopology: { version: 1, schema: slurmTopologySchema },
} as const;

export type FactKind = keyof typeof FACTS;
export type FactValue<K extends FactKind> = z.infer<(typeof FACTS)[K]['schema']>;

export const isFactKind = (kind: string): kind is FactKind => Object.hasOwn(FACTS, kind);

export const factErrorSchema = z.object({
  cause: z.enum(['missing', 'failed', 'timeout', 'unreadable']),
  message: z.string(),
  /** For a timeout: how long the call has gone unanswered, across tries. */
  stuckMs: z.number().optional(),
});
export type FactError = z.infer<typeof factErrorSchema>;

/** A value, or why there is none. */
export type Observed<T> = { value: T; error?: undefined } | { value?: undefined; error: FactError };

export type Facts = { [K in FactKind]?: Observed<FactValue<K>> };
