import type { FactKind, Facts, FactValue } from '../../shared/facts/index.ts';
import type { Finding, Severity } from '../../shared/finding.ts';
import type { Plan } from '../../shared/verdict.ts';
import { because, blockedBy, type Cause } from '../engine/model/cause.ts';
import { type Part, WHOLE_NODE } from '../engine/model/part.ts';
import type { Limits, Profile } from '../profiles/profile.ts';
import type { BenchReading } from './bench/readings.ts';
import type { Attempt, ProbeTask, RunSpec, Scope } from './evidence.ts';

/** The nodes of one run that share a profile, and so are paired and compared with each other. */
export interface Cohort {
  spec: RunSpec;
  profile: Profile;
  nodes: string[];
  /** The cohort's benchmarks, in order. */
  attempts: readonly Attempt[];
  probeOf(node: string): Attempt | undefined;
  /** The readings of its counters after each benchmark, in order. */
  closingProbesOf(node: string): Attempt<ProbeTask>[];
  /** The last of them. */
  closingProbeOf(node: string): Attempt<ProbeTask> | undefined;
  factsOf(node: string): Facts;
  outcomesOf(node: string, check: string): CheckOutcome[];
  /** Why the check cannot run on the node, or null if all that it depends on is well. */
  obstacleTo(node: string, check: string): Cause | null;
  /** Works an analysis out once, however many nodes ask. */
  memo<T>(analyse: (cohort: Cohort) => T): T;
}

export type Result = 'pass' | 'warn' | 'fail' | 'error' | 'skip';

export interface CheckOutcome {
  part: Part;
  result: Result;
  findings: Finding[];
  /** For a skip, or an error whose cause is another check's finding. */
  cause?: Cause;
  /** A failure that was found during maintenance, and so counts only as an error. */
  inMaintenance?: boolean;
  /** The boot that it was judged in. A failure with this clears only in another. */
  bootId?: string;
  /** For a failure: the figure that fell short, whose floor it missed, and that floor. */
  bar?: Bar;
  /** For a pass: each figure, and whose floors it was held to. */
  figures?: Record<string, { value: number; heldTo: Basis[] }>;
}

export type Basis = 'profile' | 'peers';

export interface Bar {
  figure: string;
  basis: Basis;
  value: number;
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

export interface CodeInfo {
  meaning: string;
  remedy: string;
}

export interface Check<K extends FactKind = never> {
  id: string;
  summary: string;
  /** The least reach of a run, and the least plan, that include it. By default, any. */
  scope?: Scope;
  plan?: Plan;
  /** It judges only files given to `inspect`. */
  savedOnly?: boolean;
  /** It needs more than one node's probes, but is no benchmark, so `--only` never leaves it out. */
  isGuard?: boolean;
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
  judge(subject: Subject<K>): CheckOutcome[];
  /** What it takes to clear an outcome of its own that has this bar. */
  toClear?(bar: Bar, profile: Profile): RetestNeeds;
  /** For a benchmark: the profile's keys that decide what it measures. Its figures say nothing of a profile that sets them otherwise. */
  setUpBy?(profile: Profile): readonly string[];
  /** What reports chart: a benchmark's figures with their limits. */
  chart?: { title: string; readings(cohort: Cohort): readonly BenchReading[] };
  /** Findings that belong to no single node. */
  judgeFabric?(cohort: Cohort): Finding[];
}

export const defineCheck = <K extends FactKind = never>(check: Check<K>): Check<K> => check;

export type FindingDetails = Omit<Finding, 'code' | 'severity' | 'remedy' | 'evidence'> &
  Partial<Pick<Finding, 'remedy' | 'evidence'>>;

/** Declares finding codes as data, and makes findings of them. */
export function defineCodes<Code extends string>(table: Record<Code, CodeInfo>) {
  const at = (severity: Severity, code: Code, details: FindingDetails): Finding => ({
    code,
    severity,
    ...details,
    remedy: details.remedy ?? table[code].remedy,
    evidence: details.evidence ?? [],
  });
  const withSeverity = (severity: Severity) => (code: Code, details: FindingDetails) => at(severity, code, details);
  return { table, at, fail: withSeverity('fail'), error: withSeverity('error'), warn: withSeverity('warn') };
}

/** So that a judge can list `condition && finding`. */
export type MaybeFinding = Finding | false | null | undefined | 0 | '';

/** The worst of the findings; a pass if there are none. Call it only on what was really observed. */
export function outcome(candidates: readonly MaybeFinding[], part = WHOLE_NODE): CheckOutcome {
  const findings = candidates.filter((finding): finding is Finding => Boolean(finding));
  const has = (severity: Severity) => findings.some((finding) => finding.severity === severity);
  return { part, findings, result: has('fail') ? 'fail' : has('error') ? 'error' : has('warn') ? 'warn' : 'pass' };
}

export const skip = (why: string, part = WHOLE_NODE): CheckOutcome => ({
  part,
  result: 'skip',
  findings: [],
  cause: because(why),
});

/** Not measured, for a cause that another finding names. */
export const unmeasured = (cause: Cause, part = WHOLE_NODE): CheckOutcome => ({
  part,
  result: 'error',
  findings: [],
  cause,
});

export const unfinished = (part = WHOLE_NODE): CheckOutcome => unmeasured({ kind: 'unfinished' }, part);

export const isClear = ({ result }: CheckOutcome): boolean => result !== 'fail' && result !== 'error';

/** What an outcome that is not clear puts in the way of other checks. */
export const obstacleIn = ({ cause, findings }: CheckOutcome): Cause =>
  cause ?? blockedBy(findings.find(({ severity }) => severity !== 'warn')?.code ?? '');
