/** Something that a benchmark measures. */
export interface Metric {
  /** What limits, reports and Prometheus name it by. */
  figure: string;
  label: string;
  unit: string;
  /** Null where it only describes the conditions, as a temperature does. Reports show it only if it has a limit. */
  better: 'more' | 'less' | null;
  /** Reports show it even so. */
  isAlwaysShown?: boolean;
  /** It varies too much by itself for nodes to be compared by it. */
  isNoisy?: boolean;
  /** A Prometheus series of its own, in place of the one for its unit. */
  series?: { name: string; help: string };
}

export interface Value extends Metric {
  value: number;
  /** Where one attempt measures several GPUs or ports. */
  part?: string;
  rail?: number;
}

export const measuredAs = (metric: Metric, value: number, label = metric.label): Value => ({ ...metric, label, value });
