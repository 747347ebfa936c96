import { groupBy, groupsOf, unique } from '../../shared/collections.ts';
import type { Finding } from '../../shared/finding.ts';
import { type NodeVerdict, STATUSES } from '../../shared/verdict.ts';
import { VERSION } from '../../shared/version.ts';
import { CATALOGUE } from '../engine/catalogue.ts';
import type { MeasureInfo } from '../engine/model/digest.ts';
import { railOfKey } from '../engine/model/part.ts';
import type { LatestFigures } from '../report/figures.ts';

export interface NodeState {
  verdict: NodeVerdict;
  figures: LatestFigures;
  agentAgeSeconds: number;
}

type Labels = Record<string, string>;
export type Sample = [labels: Labels, value: number];

export interface Series<From> {
  name: string;
  help: string;
  labels: string[];
  samplesOf(from: From): Sample[];
}

/** Prometheus takes base units. */
const BYTES_PER_SECOND: Record<string, number> = { 'GB/s': 1e9, 'Gb/s': 1e9 / 8 };
const SECONDS: Record<string, number> = { us: 1e-6, ms: 1e-3 };

const WITH_OWN_SERIES = unique(CATALOGUE.benchmarks.flatMap(({ task }) => task.metrics)).flatMap(
  ({ figure, series }) => (series ? { figure, series } : []),
);

const BASE_UNITS = { ...BYTES_PER_SECOND, ...SECONDS };

/** Labelled by the measure's id, such as rail/all_reduce. A node's GPUs are given by the worst of them. */
function figuresIn({ figures }: NodeState, isWanted: (info: MeasureInfo) => boolean): Sample[] {
  return figures.measures.flatMap(({ info, values }) => {
    const factor = BASE_UNITS[info.unit];
    const byRail = groupBy(isWanted(info) ? Object.entries(values) : [], ([part]) => railOfKey(part) ?? '');
    return [...byRail].map(([rail, own]): Sample => {
      const worst = (info.lowerIsBetter ? Math.max : Math.min)(...own.map(([, value]) => value));
      const labels = { measure: info.id, rail, ...(!factor && { unit: info.unit }) };
      return [labels, Number((worst * (factor ?? 1)).toPrecision(6))];
    });
  });
}

const isIn = (units: Record<string, number>) => (info: MeasureInfo) =>
  info.unit in units && !WITH_OWN_SERIES.some(({ figure }) => figure === info.figure);

/** How many times each set of labels comes. */
const counted = (all: Labels[]): Sample[] =>
  groupsOf(all, (labels) => JSON.stringify(labels)).map((group) => [group[0], group.length]);

const FIGURE_LABELS = ['measure', 'rail'];

/** Each also has the label `node`. No label holds a message, a serial or a run's id, so their number is bounded by the hardware. */
export const NODE_SERIES: Series<NodeState>[] = [
  {
    name: 'gpugate_node_status',
    help: "1, with the node's present status as a label.",
    labels: ['status'],
    samplesOf: ({ verdict: { status } }) => [[{ status }, 1]],
  },
  {
    name: 'gpugate_node_accepted',
    help: 'Whether the node is accepted.',
    labels: [],
    samplesOf: ({ verdict }) => [[{}, Number(verdict.accepted)]],
  },
  {
    name: 'gpugate_node_denied',
    help: 'Whether the gate denies jobs on the node.',
    labels: [],
    samplesOf: ({ verdict }) => [[{}, Number(verdict.gate === 'deny')]],
  },
  {
    name: 'gpugate_node_in_maintenance',
    help: 'Present while the node is in a maintenance window.',
    labels: [],
    samplesOf: ({ verdict }) => (verdict.maintenance ? [[{}, 1]] : []),
  },
  {
    name: 'gpugate_node_findings',
    help: "The node's findings, by code and severity.",
    labels: ['code', 'severity'],
    samplesOf: ({ verdict }) => counted(verdict.findings.map(({ code, severity }) => ({ code, severity }))),
  },
  {
    name: 'gpugate_node_tested_timestamp_seconds',
    help: "When the node's last run finished.",
    labels: [],
    samplesOf: ({ verdict: { testedAt } }) => (testedAt ? [[{}, Date.parse(testedAt) / 1000]] : []),
  },
  {
    name: 'gpugate_node_waiver_expiry_timestamp_seconds',
    help: 'When the first of the waivers that the verdict rests on expires.',
    labels: [],
    samplesOf: ({ verdict: { waivers } }) =>
      waivers.length > 0 ? [[{}, Math.min(...waivers.map(({ expiresAt }) => Date.parse(expiresAt))) / 1000]] : [],
  },
  {
    name: 'gpugate_agent_age_seconds',
    help: "The time since the node's agent was last heard.",
    labels: [],
    samplesOf: ({ agentAgeSeconds }) => [[{}, agentAgeSeconds]],
  },
  {
    name: 'gpugate_bandwidth_bytes_per_second',
    help: 'The last bandwidth measured; for collectives, the bus bandwidth.',
    labels: FIGURE_LABELS,
    samplesOf: (node) => figuresIn(node, isIn(BYTES_PER_SECOND)),
  },
  ...WITH_OWN_SERIES.map(
    ({ figure, series }): Series<NodeState> => ({
      ...series,
      labels: FIGURE_LABELS,
      samplesOf: (node) => figuresIn(node, (info) => info.figure === figure),
    }),
  ),
  {
    name: 'gpugate_latency_seconds',
    help: 'The last latency measured by ping or perftest.',
    labels: FIGURE_LABELS,
    samplesOf: (node) => figuresIn(node, isIn(SECONDS)),
  },
  {
    name: 'gpugate_figure',
    help: 'The last of any other figure that a benchmark measures, in its own unit.',
    labels: [...FIGURE_LABELS, 'unit'],
    samplesOf: (node) => figuresIn(node, ({ unit }) => !(unit in BASE_UNITS)),
  },
  {
    name: 'gpugate_retransmits_per_second',
    help: "Retransmits during the node's last run: RDMA by port, and TCP by network.",
    labels: ['protocol', 'link'],
    samplesOf: ({ figures }) =>
      figures.retransmits.map(({ protocol, link, perSecond }) => [{ protocol, link }, perSecond]),
  },
];

export interface FleetState {
  nodes: readonly NodeState[];
  cap: { limit: number; heldBack: number };
  activeRuns: number;
  /** Of the runs that the nodes' verdicts rest on, while a node is still held up by them. */
  fabric: readonly Finding[];
}

export const FLEET_SERIES: Series<FleetState>[] = [
  {
    name: 'gpugate_nodes',
    help: 'Nodes by status.',
    labels: ['status'],
    samplesOf: ({ nodes }) =>
      STATUSES.map((status) => [{ status }, nodes.filter(({ verdict }) => verdict.status === status).length]),
  },
  {
    name: 'gpugate_fabric_findings',
    help: 'Findings on the fabric that still keep nodes from a pass.',
    labels: ['code', 'leaf', 'rail'],
    samplesOf: ({ fabric }) =>
      counted(fabric.map(({ code, leaf = '', rail = '' }) => ({ code, leaf, rail: String(rail) }))),
  },
  {
    name: 'gpugate_runs_active',
    help: 'Runs in progress.',
    labels: [],
    samplesOf: ({ activeRuns }) => [[{}, activeRuns]],
  },
  {
    name: 'gpugate_denial_cap_nodes',
    help: 'The most failed nodes that the gate will deny.',
    labels: [],
    samplesOf: ({ cap }) => [[{}, cap.limit]],
  },
  {
    name: 'gpugate_denial_cap_held_back_nodes',
    help: 'Failed nodes that still take jobs, because the cap on denials is reached.',
    labels: [],
    samplesOf: ({ cap }) => [[{}, cap.heldBack]],
  },
  {
    name: 'gpugate_build_info',
    help: '1, with the version as a label.',
    labels: ['version'],
    samplesOf: () => [[{ version: VERSION }, 1]],
  },
];
