import type { FactKind, Facts, FactValue } from '../../../shared/facts/index.ts';
import type { Finding } from '../../../shared/finding.ts';
import type { PeerSpec } from '../../../shared/gen/gpugate/v1/peer.ts';
import type { Plan } from '../../../shared/verdict.ts';
import type { Cause } from './cause.ts';
import type { GroupFigure, Retransmits } from './digest.ts';
import type { Metric } from './metric.ts';
import type { CheckOutcome, CodeInfo, FindingDetails, Floor, MaybeFinding } from './outcome.ts';
import type { Part } from './part.ts';
import type { Limits, Profile } from './profile.ts';
import type { Measured, Reading } from './reading.ts';
import type { Attempt, BenchTask, MemberResult, ProbeTask, RunSpec, Scope } from './run.ts';

/** The nodes of one run that share a profile, and so are paired and compared with each other. */
export interface Cohort {
  catalogue: Catalogue;
  spec: RunSpec;
  profile: Profile;
  nodes: string[];
  /** Those that the run includes under this profile, in order. */
  checks: readonly AnyCheck[];
  /** The attempts at its benchmarks, in order. */
  attempts: readonly Attempt<BenchTask>[];
  probeOf(node: string): Attempt | undefined;
  /** The readings of its counters after each benchmark, in order. */
  closingProbesOf(node: string): Attempt<ProbeTask>[];
  /** The last of them. */
  closingProbeOf(node: string): Attempt<ProbeTask> | undefined;
  factsOf(node: string): Facts;
  outcomesOf(node: string, check: string): CheckOutcome[];
  /** Why the check cannot run on the node, or null if all that it depends on is well. */
  obstacleTo(node: string, check: string): Cause | null;
  /** The faults that every node has, each told once, in the checks that have been judged. */
  sharedFindings(): Finding[];
  /** Works an analysis out once, however many nodes ask. */
  memo<T>(analyse: (cohort: Cohort) => T): T;
}

/** The least that a retest must be, beyond holding the check. */
export interface RetestNeeds {
  plan?: Plan;
  burnInSeconds?: number;
  /** The node itself included. */
  nodeCount?: number;
}

export interface Subject<K extends FactKind> {
  node: string;
  profile: Profile;
  facts: { [Kind in K]: FactValue<Kind> };
  cohort: Cohort;
}

/** What a later run, which has probed the node, says of an earlier failure. */
export interface Hindsight {
  profile: Profile;
  /** The check's outcomes in that run, if it ran. */
  retest: readonly CheckOutcome[];
  /** Whether the node has ever been seen with any. */
  hasHad: { gpus: boolean; fabricPorts: boolean };
}

export interface Check<K extends FactKind = never> {
  id: string;
  summary: string;
  /** The least reach of a run, and the least plan, that include it. By default, any. */
  scope?: Scope;
  plan?: Plan;
  /** It judges only files given to `inspect`. */
  savedOnly?: boolean;
  /** Live health reads these facts and asks it whenever a node's parts change, even beside a job. */
  liveFacts?: readonly FactKind[];
  /** Without these facts its judge is not asked: it is an error if the profile requires it, and otherwise skipped. */
  needs: readonly K[];
  /** Any one of these facts is enough for `inspect` to ask it. By default, all that it needs. */
  inspects?: readonly FactKind[];
  /** While one of these fails or errs, this check is not judged: one cause gives one finding. */
  dependsOn: readonly string[];
  /** The same, but only a failure of these stands in its way: it can do without knowing. */
  spoiltBy?: readonly string[];
  limits: readonly Limits[];
  codes: readonly { table: Record<string, CodeInfo> }[];
  /** Whether the profile asks for it. A check without this guards every node, but alone earns no pass. */
  requiredBy?(profile: Profile): boolean;
  /** Whether it runs where it can, though the profile does not require it. What stands in its way then only skips it. */
  alsoRuns?(profile: Profile): boolean;
  /** How many nodes a run needs for it, where a few partners are not enough. */
  nodesNeeded?(profile: Profile): number;
  /** For evidence that is costly to get: a pass outlasts any run that reaches less of this figure, and finds nothing. */
  accruesBy?: string;
  judge(subject: Subject<K>): CheckOutcome[];
  /** Whether a profile's statement alone caused the failure, and this one says otherwise. Leaving a key out says nothing. */
  retracts?(failure: CheckOutcome, hindsight: Hindsight): boolean;
  /** In place of a skip, where it lacks its facts and the profile states limits on them. */
  withoutFacts?(profile: Profile, why: string): MaybeFinding[];
  /** What it takes to clear an outcome of its own that missed this floor. */
  toClear?(floor: Floor, profile: Profile): RetestNeeds;
  /** Findings that belong to no single node. */
  judgeFabric?(cohort: Cohort): Finding[];
}

export const defineCheck = <K extends FactKind = never>(check: Check<K>): Check<K> => check;

export type AnyCheck = Check<FactKind>;

/** One member's part in a task, as it is sent. */
export type Peer = NonNullable<PeerSpec['benchmark']>;

/** All that the runner and the reports know of one kind of task. Several benchmarks may share one. */
export interface TaskKind<T extends BenchTask = BenchTask> {
  kind: T['kind'];
  metrics: readonly Metric[];
  peersOf(task: T): Peer[];
  /** One account of the attempt, or one for each GPU or port that it tested by itself. */
  measure(attempt: Attempt<T>): Measured<T>[];
  /** For a node whose tooling has spoilt too many attempts. */
  toolError(details: FindingDetails): Finding;
  /** The counters that its load can move, which are read again after it. */
  countersOf(task: T): FactKind[];
  /** Its first member only listens, and so must be stopped when the others have ended. */
  listens?: boolean;
  /** Whether the others would wait in vain for a member that ended like this. */
  strandsOthers?(task: T, result: MemberResult): boolean;
}

/** A check that loads the nodes. It can plan only tasks of the kind that it declares. */
export interface Benchmark<T extends BenchTask = BenchTask, K extends FactKind = FactKind> extends Check<K> {
  scope: Exclude<Scope, 'probes'>;
  task: TaskKind<T>;
  /** In order. The first that has tasks gives the next round. */
  stages: { stage: string; plan(cohort: Cohort): T[] }[];
  /** What it runs on the nodes, besides the agent. */
  tools(cohort: Cohort): string[];
  /** A rough guess for healthy nodes, from the tools' own durations. 0 where it would not run. */
  seconds(cohort: Cohort): number;
  /** The profile's keys that decide what it measures. Its figures say nothing of a profile that sets them otherwise. */
  setUpBy(profile: Profile): readonly string[];
  /** Its figures for each node, port or GPU, as reports, pages and metrics show them. */
  chart: { title: string; readings(cohort: Cohort): readonly Reading[] } | null;
  /** Where all nodes run it together. */
  allNodes?: {
    /** The one that a delivery's floor is about. */
    figure: string;
    readings(cohort: Cohort): readonly Reading[];
    /** Those of each group that the run ended with, whichever nodes this profile would have let take part. */
    lastGroupOf(cohort: Cohort): Reading[];
  };
  /** What groups of nodes reached together. A delivery's last run must meet the firm limits on these. */
  groupFigures?(cohort: Cohort): Omit<GroupFigure, 'check'>[];
  /** What it ran on, where that is the site's own and not in the inventory. */
  software?(cohort: Cohort): { text: string; nodes: string[] }[];
  /** Whether a part that is no rail is measured over all the node's ports at once. */
  usesEveryPort?(part: Part): boolean;
  retransmitsOf?(cohort: Cohort): Map<string, Retransmits[]>;
  /** For one that runs long: the counters are also read after this many of its rounds. */
  roundsBetweenCounters?: number;
}

export const defineBenchmark = <T extends BenchTask, K extends FactKind = never>(
  benchmark: Benchmark<T, K>,
): Benchmark<T, K> => benchmark;

export const isBenchmark = (check: AnyCheck): check is Benchmark => 'task' in check;

export const isRequired = (check: AnyCheck, profile: Profile): boolean => check.requiredBy?.(profile) ?? true;

export const isIncluded = (check: AnyCheck, profile: Profile): boolean =>
  isRequired(check, profile) || check.alsoRuns?.(profile) === true;

/** The profile's term is for acceptance, and not for a quick look after a reboot. */
export const measuresEveryPair = ({ spec, profile }: Cohort): boolean =>
  (spec.pairs ?? (spec.plan === 'quick' ? 'needed' : profile.pairs)) === 'all';

export interface Catalogue {
  checks: readonly AnyCheck[];
  benchmarks: readonly Benchmark[];
  checkWithId(id: string): AnyCheck | undefined;
  kindOf(task: BenchTask): TaskKind;
  checksIn(profile: Profile, scope: Scope, plan: Plan): AnyCheck[];
}
