import type { Collective } from '../../../shared/collectives.ts';
import type { Product } from '../../../shared/facts/gpu-tests.ts';
import type { NcclLog } from '../../../shared/facts/nccl.ts';
import type { Value } from './metric.ts';
import type { Attempt, BenchTask } from './run.ts';

/** How a benchmark went wrong, gravest first. `error` is NCCL's own report, which may be any rank's doing. */
export const SYMPTOMS = ['wrong-data', 'error', 'hang', 'slow'] as const;
export type Symptom = (typeof SYMPTOMS)[number];

/** A node whose own tooling kept an attempt from measuring anything. */
export interface NodeError {
  node: string;
  kind: 'unreachable' | 'busy' | 'tool';
  message: string;
}

/** One collective at one size. */
export interface SizeRow {
  collective: Collective;
  sizeBytes: number;
  timeUs: number;
  algbwGBps: number;
  busbwGBps: number;
  p50Us: number;
  p99Us: number;
}

/** The members' reports, joined into one account of an attempt, or of one GPU or port in it. */
export interface Measured<T extends BenchTask = BenchTask> {
  id: string;
  attempt: Attempt<T>;
  nodes: string[];
  /** Which GPU or port, where the attempt tested each by itself. */
  key?: string;
  /** An attempt that is not usable blames nobody: its errors say why, or else it was cancelled. */
  usable: boolean;
  errors: NodeError[];
  trouble: { symptom: Exclude<Symptom, 'slow'>; detail: string; cause?: 'mtu' | 'refused'; remedy?: string } | null;
  /** What went wrong, and is held against no part. */
  warning?: string;
  values: Value[];
  products?: Product[];
  sizes?: SizeRow[];
  /** What NCCL's logs say, for each member's ranks. */
  logs?: NcclLog[][];
  /** Set where the site's own binaries ran it. */
  launch?: { commandLines?: string[] };
}

/** Who set a limit. */
export type Basis = 'profile' | 'peers';

export interface Limit {
  figure: string;
  value: number;
  basis: Basis;
  /** A provisional limit only warns. */
  provisional: boolean;
  /** It holds under every profile, wherever its figure can be read. */
  builtIn?: boolean;
  /** Otherwise it is a floor. */
  ceiling?: boolean;
  /** In words, where it derives from the one that the profile states. */
  name?: string;
}

/** A usable account, held against its limits. */
export interface Reading {
  id: string;
  nodes: readonly string[];
  /** Null when all was well. */
  symptom: Symptom | null;
  alone: boolean;
  soloOnUplink: boolean;
  /** The logarithm of the figure nearest a firm limit, over that limit. */
  score: number;
  jittery: boolean;
  measured: Measured;
  /** The figure that the score is of. */
  nearest: { value: Value; limit: Limit } | null;
  /** The figure furthest past a firm limit, or failing that a provisional one. */
  shortfall: { value: Value; limit: Limit } | null;
  limits: readonly Limit[];
}
