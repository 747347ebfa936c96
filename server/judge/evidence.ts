import type { AgentErrorReason } from '../../shared/agent-api.ts';
import type { Collective } from '../../shared/collectives.ts';
import type { GpuTest } from '../../shared/facts/gpu-tests.ts';
import type { FactKind, Facts } from '../../shared/facts/index.ts';
import type { Gpu } from '../../shared/gen/gpugate/v1/peer.ts';
import type { RunOptions } from '../../shared/run-options.ts';
import type { Cable, SlowLink } from '../../shared/topology.ts';
import type { Plan } from '../../shared/verdict.ts';
import type { Candidate } from '../profiles/choose.ts';
import type { Profile } from '../profiles/profile.ts';

// A run is a frozen spec plus appended attempts. All of it is plain JSON, and is stored as it is.

/** How far a run reaches: `check` stops at the node, or with --probes-only at the probes. */
export const SCOPES = ['probes', 'node', 'fleet'] as const;
export type Scope = (typeof SCOPES)[number];

/** Each node's leaf switch, by rail. A single one stands for every rail. */
export type Topology = Record<string, string[]>;

export interface RunSpec extends RunOptions {
  /** In name order. */
  nodes: string[];
  plan: Plan;
  scope: Scope;
  /** The profile that was named, if any. */
  profile: Profile | null;
  /** Otherwise a node keeps the profile of its last run, or is given one of the candidates by its hardware. */
  formerProfiles: { profile: Profile; nodes: string[] }[];
  candidates: Candidate[];
  /** How many GPUs each node is known to have had, for a profile that states no count. */
  formerGpuCounts: Record<string, number>;
  topology: Topology;
  cables?: Cable[];
  slowLinks?: SlowLink[];
  /** Those of its nodes that are only partners in a retest. Their own verdicts stay as they are. */
  borrowed?: string[];
}

export function testedNodesOf(spec: RunSpec, among = spec.nodes): string[] {
  const borrowed = new Set(spec.borrowed);
  return among.filter((node) => !borrowed.has(node));
}

export type Stage =
  'probe' | 'gpu' | 'dcgm' | 'loopback' | 'node' | 'pairs' | 'retest' | 'incast' | 'all-nodes' | 'burn-in' | 'closing';

export interface ProbeTask {
  kind: 'probe';
  node: string;
  /** By default, all that need no request. */
  kinds?: FactKind[];
  /** For a reading of the counters: the benchmark before it, and whether the run then ended. */
  check?: string;
  last?: boolean;
}

export interface NcclMember {
  node: string;
  gpus: Gpu[];
  ports: string[];
  /** For a rail: its GPU, counted by PCI address. */
  gpuIndex?: number;
}

export interface NcclStep {
  collective: Collective;
  sizeBytes: number;
}

export interface Placement {
  /** The check that it measures for. */
  check?: string;
  deadlineMs: number;
  rail?: number;
  /** Whether its nodes ran nothing else at the time; by default they did not. */
  alone?: boolean;
  soloOnUplink?: boolean;
}

export interface NcclTask extends Placement {
  kind: 'nccl';
  /** In rank order. */
  members: NcclMember[];
  steps: NcclStep[];
  warmupIterations: number;
  iterations: number;
  settings: Record<string, string>;
  engine?: 'nccl-tests';
  /** For a burn-in: how long the step repeats, beside matrix products. */
  loadSeconds?: number;
}

export interface GpuTask extends Placement {
  kind: 'gpu';
  test: GpuTest;
  members: [{ node: string; gpus: Gpu[] }];
  seconds: number;
}

export interface DcgmTask extends Placement {
  kind: 'dcgm';
  members: [{ node: string }];
  level: number;
}

export interface RdmaEnd {
  port: string;
  gidIndex: number | null;
  trafficClass?: number;
  serviceLevel?: number;
  gpuMemory?: { pciAddress: string; dmabuf: boolean };
}

export interface LoopbackTask extends Placement {
  kind: 'loopback';
  members: [{ node: string; ports: (RdmaEnd & { rail: number })[] }];
  latency: boolean;
}

/** ib_write_lat between ports on two rails. */
export interface CrossRailTask extends Placement {
  kind: 'cross-rail';
  members: RdmaTask['members'];
  rails: [number, number];
}

/** Every other member writes to the first, at the same time. */
export interface IncastTask extends Placement {
  kind: 'incast';
  members: RdmaTask['members'];
}

/** ping and iperf3, from the second member to the first. */
export interface IpTask extends Placement {
  kind: 'ip';
  network: string;
  /** Each one's own address; null for the one at which the server reaches it. */
  members: { node: string; address: string | null }[];
  throughput: boolean;
  latency: boolean;
  /** The size that must pass unfragmented, if it is known. */
  mtuBytes: number | null;
}

/** ib_write_bw each way, and ib_write_lat, from the second member to the first. */
export interface RdmaTask extends Placement {
  kind: 'rdma';
  members: (RdmaEnd & { node: string })[];
  latency: boolean;
}

export type BenchTask = NcclTask | GpuTask | DcgmTask | IpTask | LoopbackTask | RdmaTask | CrossRailTask | IncastTask;
export type Task = ProbeTask | BenchTask;

/** Tasks that run at the same time. */
export interface Round {
  index: number;
  stage: Stage;
  tasks: Task[];
}

export interface MemberResult {
  node: string;
  facts: Facts;
  /** Why the agent gave no answer. `cancelled` is our own doing. */
  interruption?: { reason: AgentErrorReason | 'cancelled'; message: string };
}

export interface Attempt<T extends Task = Task> {
  round: number;
  index: number;
  stage: Stage;
  task: T;
  startedAtMs: number;
  endedAtMs: number;
  results: MemberResult[];
}

export const attemptId = ({ round, index }: Pick<Attempt, 'round' | 'index'>): string => `${round}.${index}`;

export const roundsIn = (attempts: readonly Attempt[], ...stages: Stage[]): number =>
  new Set(attempts.filter(({ stage }) => stages.includes(stage)).map(({ round }) => round)).size;
