import type { Finding, Severity } from '../../../shared/finding.ts';
import { because, blockedBy, type Cause } from './cause.ts';
import type { Debt } from './debt.ts';
import { type Part, WHOLE_NODE } from './part.ts';
import type { Basis } from './reading.ts';

export const WORST_FIRST = ['fail', 'error', 'warn', 'pass', 'skip'] as const;
export type Result = (typeof WORST_FIRST)[number];

export interface CodeInfo {
  meaning: string;
  remedy: string;
  /** What is to blame where every node has it. Without this, the nodes are. */
  ifShared?: 'set-up' | 'profile';
}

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

export interface CheckOutcome {
  part: Part;
  result: Result;
  findings: Finding[];
  /** For a skip, or an error whose cause is another check's finding. */
  cause?: Cause;
  /** A failure that was found during maintenance, and so counts only as an error. */
  inMaintenance?: boolean;
  /** A failure that is the node's own, however many others have it. */
  isOwn?: boolean;
  /** The boot that it was judged in. A failure with this clears only in another. */
  bootId?: string;
  /** For a failure: the floor that it missed. It is stored under this name. */
  bar?: Floor;
  /** For a failure or an error that no easier test may replace. */
  owes?: Debt;
  /** For a pass: each figure, and whose floors it was held to. */
  figures?: Record<string, { value: number; heldTo: Basis[] }>;
}

/** As a node's record keeps it. */
export interface Outcome extends CheckOutcome {
  check: string;
  run: string | null;
  atMs: number;
  /** What has changed in the node since, if anything, a line each. */
  outdatedBy?: string;
  /** Whether all of that was drivers and firmware. */
  softwareOnly?: boolean;
  /** On evidence that accrues: the code of a fault that has come after it. */
  faultSince?: string;
}

/** The one outcome that rests on many runs, and that no run or probe measures. */
export const TREND_CHECK = 'trend';

export interface Floor {
  figure: string;
  basis: Basis;
  value: number;
}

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
