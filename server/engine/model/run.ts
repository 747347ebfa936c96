import type { AgentErrorReason } from '../../../shared/agent-api.ts';
import type { FactKind, Facts } from '../../../shared/facts/index.ts';
import type { RunOptions } from '../../../shared/run-options.ts';
import type { Cable, SlowLink } from '../../../shared/topology.ts';
import type { Plan } from '../../../shared/verdict.ts';
import type { NodeDebt } from './debt.ts';
import type { Equipment } from './layout.ts';
import type { Profile } from './profile.ts';

// A run is a frozen spec plus appended attempts. All of it is plain JSON, and is stored as it is.

/** How far a run reaches: `check` stops at the node, or with --probes-only at the probes. */
export const SCOPES = ['probes', 'node', 'fleet'] as const;
export type Scope = (typeof SCOPES)[number];

/** Each node's leaf switch, by rail. A single one stands for every rail. */
export type Topology = Record<string, string[]>;

/** A built-in profile, and the PCI device ids that select it. */
export interface Candidate {
  deviceIds: string[];
  profile: Profile;
  /** As it is when nobody has named it: its links are left to the fleet. */
  chosen?: Profile;
}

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
  /** Where they were, in a run too small for its nodes to show each other's empty slots. */
  formerGpuSlots?: Record<string, string[]>;
  /** The most that each node has been seen with. */
  formerEquipment?: Record<string, Equipment>;
  /** The rest of the fleet: how many of its nodes have each equipment, and how many are accepted under each profile. */
  elsewhere?: { equipment: { equipment: Equipment; nodeCount: number }[]; accepted: Record<string, number> };
  topology: Topology;
  cables?: Cable[];
  slowLinks?: SlowLink[];
  /** Those of its nodes that are only partners in a retest. Their own verdicts stay as they are. */
  borrowed?: string[];
  /** Of `gpugate launch`, whose agents run as an ordinary user. `absent` says why nodes that were asked for are not in it. */
  launch?: { needsKernelLog: boolean; absent: { nodes: string[]; why: string }[] };
  /** The server's schedule started it. */
  scheduled?: boolean;
  /** It begins only once no job and no other run has any of its nodes. */
  whenFree?: boolean;
  /** What earlier runs have left its nodes owing. */
  debts?: NodeDebt[];
}

export function testedNodesOf(spec: RunSpec, among = spec.nodes): string[] {
  const borrowed = new Set(spec.borrowed);
  return among.filter((node) => !borrowed.has(node));
}

export interface ProbeTask {
  kind: 'probe';
  node: string;
  /** By default, all that need no request. */
  kinds?: FactKind[];
  /** For a reading of the counters: the benchmark before it, and whether the run then ended. */
  check?: string;
  last?: boolean;
}

/** What every benchmark's task has. Its `TaskKind` knows the rest. */
export interface BenchTask {
  kind: string;
  members: readonly { node: string }[];
  /** The check that it measures for. */
  check?: string;
  /** Where its kind has several. */
  test?: string;
  deadlineMs: number;
  /** The rail or IP network that it crosses. */
  rail?: number;
  network?: string;
  /** Which of the rail's GPUs drives it, where not the first. */
  way?: number;
  /** Where all nodes are too many to run as one: the group, counted from 1, that its members are from. */
  group?: { number: number; count: number };
  /** Whether its nodes ran nothing else at the time; by default they did not. */
  alone?: boolean;
  soloOnUplink?: boolean;
}

export type Task = ProbeTask | BenchTask;

export const isProbe = (task: Task): task is ProbeTask => task.kind === 'probe';
export const isBenchAttempt = (attempt: Attempt): attempt is Attempt<BenchTask> => !isProbe(attempt.task);

/** Tasks that run at the same time. */
export interface Round {
  index: number;
  /** `probe`, `closing` for a reading of the counters, or one that a benchmark names. */
  stage: string;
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
  stage: string;
  task: T;
  startedAtMs: number;
  endedAtMs: number;
  results: MemberResult[];
}

export const attemptId = ({ round, index }: Pick<Attempt, 'round' | 'index'>): string => `${round}.${index}`;

export const roundsIn = (attempts: readonly Attempt[], ...stages: string[]): number =>
  new Set(attempts.filter(({ stage }) => stages.includes(stage)).map(({ round }) => round)).size;

export const wasCancelled = ({ results }: Attempt): boolean =>
  results.some(({ interruption }) => interruption?.reason === 'cancelled');

/** For facts that were read outside any run. */
export function probeAttempt(node: string, facts: Facts, index: number): Attempt {
  const task = { kind: 'probe' as const, node };
  return { round: 0, index, stage: 'probe', task, startedAtMs: 0, endedAtMs: 0, results: [{ node, facts }] };
}
