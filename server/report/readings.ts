import { unique } from '../../shared/collections.ts';
import type { Lane } from '../judge/bench/lane.ts';
import type { BenchReading, Limit } from '../judge/bench/readings.ts';
import type { Cohort } from '../judge/check.ts';
import { checksOfRun } from '../judge/checks/index.ts';
import { ipLanesOf } from '../judge/link/ip-lanes.ts';
import { rdmaLanesOf } from '../judge/link/rdma-lanes.ts';
import { nodeAnalysisOf } from '../judge/nccl/node-analysis.ts';
import { ncclLanesOf } from '../judge/nccl/rail-analysis.ts';
import type { MeasureLimit } from './digest-schema.ts';

const ofLanes = (lanes: readonly Lane[]) => lanes.flatMap(({ evidence }) => evidence.readings);

/** For the checks that do not offer their readings themselves. */
const READINGS: Record<string, (cohort: Cohort) => readonly BenchReading[]> = {
  'nccl.node': (cohort) => [...cohort.memo(nodeAnalysisOf).values()].flatMap(({ readings }) => readings),
  ip: (cohort) => ofLanes(cohort.memo(ipLanesOf)),
  'rdma.write': (cohort) => ofLanes(cohort.memo(rdmaLanesOf).lanes),
  rail: (cohort) => ofLanes(cohort.memo(ncclLanesOf)),
};

const TITLES: Record<string, string> = {
  'gpu.copies': 'Each GPU',
  'gpu.matrix': 'Each GPU under load',
  'rdma.loopback': 'Each port',
  'nccl.node': 'Within a node',
  'rdma.write': 'perftest on each rail',
  rail: 'NCCL on each rail',
};

export interface Benchmark {
  check: string;
  title: string;
  readings: readonly BenchReading[];
}

/** Every benchmark that measures nodes one by one or in pairs, with the limits that its readings were held to. */
export function benchmarksIn(cohort: Cohort): Benchmark[] {
  return checksOfRun(cohort.profile, cohort.spec).flatMap((check) => {
    const readings = (check.readings ?? READINGS[check.id])?.(cohort) ?? [];
    return readings.length > 0 ? [{ check: check.id, title: TITLES[check.id] ?? check.id, readings }] : [];
  });
}

/** Limits may differ from slot to slot. The loosest of each kind is shown, so that no good part is drawn past one. */
export function limitsAcross(figure: string, readings: readonly BenchReading[]): MeasureLimit[] {
  const loosest = new Map<string, Limit>();
  const kindOf = ({ basis, provisional }: Limit) => (provisional ? 'provisional' : basis);
  const isLooser = (a: Limit, b: Limit) => (a.ceiling ? a.value > b.value : a.value < b.value);
  for (const limits of unique(readings.map((reading) => reading.limits))) {
    const own = limits.filter((limit) => limit.figure === figure && limit.value > 0);
    for (const limit of own) {
      const isMoot = own.some((other) => kindOf(other) === kindOf(limit) && isLooser(limit, other));
      const known = loosest.get(kindOf(limit));
      if (!isMoot && (!known || isLooser(limit, known))) loosest.set(kindOf(limit), limit);
    }
  }
  return [...loosest.values()].map(({ value, basis, provisional }) => ({
    value: Number(value.toPrecision(4)),
    basis,
    provisional,
  }));
}
