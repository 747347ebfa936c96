import type { Lane } from '../judge/bench/lane.ts';
import type { BenchReading } from '../judge/bench/readings.ts';
import type { Cohort } from '../judge/check.ts';
import { checksIn } from '../judge/checks/index.ts';
import { ipLanesOf } from '../judge/link/ip-lanes.ts';
import { rdmaLanesOf } from '../judge/link/rdma-lanes.ts';
import { nodeAnalysisOf } from '../judge/nccl/node-analysis.ts';
import { ncclLanesOf } from '../judge/nccl/rail-analysis.ts';
import type { MeasureLimit } from './digest-schema.ts';

const ofLanes = (lanes: readonly Lane[]) => lanes.flatMap(({ evidence }) => evidence.readings);

/** The benchmarks whose analyses are shared with planning, and what a reader calls each. */
const BENCHMARKS: Record<string, { title: string; readings(cohort: Cohort): readonly BenchReading[] }> = {
  'nccl.node': {
    title: 'Within a node',
    readings: (cohort) => [...cohort.memo(nodeAnalysisOf).values()].flatMap(({ readings }) => readings),
  },
  ip: { title: 'IP', readings: (cohort) => ofLanes(cohort.memo(ipLanesOf)) },
  'rdma.write': { title: 'perftest on each rail', readings: (cohort) => ofLanes(cohort.memo(rdmaLanesOf).lanes) },
  rail: { title: 'NCCL on each rail', readings: (cohort) => ofLanes(cohort.memo(ncclLanesOf)) },
};

export interface Benchmark {
  check: string;
  title: string;
  readings: readonly BenchReading[];
}

/** Every benchmark that measures nodes one by one or in pairs, with the limits that its readings were held to. */
export function benchmarksIn(cohort: Cohort): Benchmark[] {
  return checksIn(cohort.profile, cohort.spec.scope, cohort.spec.plan).flatMap(({ id }) => {
    const readings = BENCHMARKS[id]?.readings(cohort) ?? [];
    return readings.length > 0 ? [{ check: id, title: BENCHMARKS[id]?.title ?? id, readings }] : [];
  });
}

export const limitsOn = (figure: string, { limits }: BenchReading): MeasureLimit[] =>
  limits
    .filter((limit) => limit.figure === figure && limit.value > 0)
    .map(({ value, basis, provisional }) => ({ value: Number(value.toPrecision(4)), basis, provisional }));
