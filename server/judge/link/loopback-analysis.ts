import { cachedBy, groupBy } from '../../../shared/collections.ts';
import { required } from '../../../shared/errors.ts';
import { outlierFloor } from '../../locate/outliers.ts';
import { concludeSolo, type SoloConclusion } from '../../locate/solo.ts';
import { rdmaLimits } from '../../profiles/link-limits.ts';
import { historyOf, hitchOf, type Measured, wasCancelled } from '../bench/history.ts';
import { portSites } from '../bench/lane.ts';
import { type BenchReading, peerFloor, profileCeiling, profileFloor, readingOf, valuesOf } from '../bench/readings.ts';
import type { Cohort } from '../check.ts';
import { type Attempt, attemptId, type LoopbackTask } from '../evidence.ts';
import { lineRateGbpsOf } from '../rails.ts';
import { accountOfRdma, linkCodes, rdmaTestsAsked } from './measurement.ts';

export const isLoopbackAttempt = (attempt: Attempt): attempt is Attempt<LoopbackTask> =>
  attempt.task.kind === 'loopback';

/** One account for each port of the attempt. */
export const measureLoopback = cachedBy(
  (attempt: Attempt<LoopbackTask>): (Measured & { rail: number; gpuError?: string })[] => {
    const result = required(attempt.results[0], 'the node');
    const { value, error } = result.facts.rdmaLoopback ?? {};
    return attempt.task.members[0].ports.map(({ port, rail }) => {
      const tests = value?.ports.find((each) => each.port === port)?.tests;
      const hitches = hitchOf(result, () => error?.message ?? (tests ? null : 'it gave no result'));
      const wanted = rdmaTestsAsked(['write'], attempt.task.latency, undefined);
      // perftest may fail on a GPU that NCCL can use, so that alone is held against no port.
      const onGpu = tests?.find((test) => test.name === 'write-gpu' && test.value === null);
      const usable = hitches.length === 0 && !wasCancelled(attempt);
      const { trouble, values } = accountOfRdma(wanted, tests?.filter((test) => test !== onGpu) ?? [], ' in loopback');
      return {
        id: attemptId(attempt),
        attempt,
        nodes: [result.node],
        rail,
        gpuError: onGpu?.error ?? undefined,
        usable,
        hitches,
        trouble: usable ? trouble : null,
        values: values.map((each) => ({ ...each, part: port, rail })),
      };
    });
  },
);

/** Each port by itself, against the profile and against the other ports. By node, then by rail. */
export function loopbackAnalysisOf(cohort: Cohort) {
  const { profile } = cohort;
  const all = cohort.attempts.filter(isLoopbackAttempt).flatMap(measureLoopback);
  const { usable, dropped } = historyOf(all, (details) => linkCodes.error('peer.failed', details));
  const byPort = groupBy(usable, ({ nodes, rail }) => `${nodes[0]} ${rail}`);
  const { minShare, maxLatencyUs } = rdmaLimits.of(profile).loopback ?? {};
  const floorGbps = minShare && minShare * (cohort.memo(lineRateGbpsOf) ?? 0);
  const conclusions = new Map(cohort.nodes.map((node) => [node, new Map<number, SoloConclusion<BenchReading>>()]));

  for (const [rail, site] of portSites(cohort).entries()) {
    // Slots differ, so a port is compared with the same one of other nodes.
    const firsts = cohort.nodes.flatMap((node) => byPort.get(`${node} ${rail}`)?.[0] ?? []);
    const limits = [
      ...profileFloor(profile, 'rdma.loopback.minShare', 'write', floorGbps),
      ...profileCeiling(profile, 'rdma.loopback.maxLatencyUs', 'latency', maxLatencyUs),
      ...['write', 'write-gpu'].map((figure) => peerFloor(figure, outlierFloor(valuesOf(firsts, figure)))),
    ];
    for (const node of cohort.nodes.filter((each) => !site.obstacleOf(each)))
      conclusions
        .get(node)
        ?.set(rail, concludeSolo((byPort.get(`${node} ${rail}`) ?? []).map((each) => readingOf(each, limits))));
  }
  const someoneWorks = usable.some(({ trouble }) => !trouble);
  const fromGpu = new Set(
    usable
      .filter(({ values }) => values.some(({ figure }) => figure === 'write-gpu'))
      .map(({ nodes, rail }) => `${nodes[0]} ${rail}`),
  );
  const gpuErrors = new Map(
    usable.flatMap(({ id, nodes, gpuError }) => (gpuError ? [[nodes[0], { id, gpuError }]] : [])),
  );
  return { conclusions, dropped, someoneWorks, fromGpu, gpuErrors };
}

export const hasPerftest = (cohort: Cohort, node: string): boolean =>
  ['ib_write_bw', 'ib_write_lat'].every((tool) => cohort.factsOf(node).tools?.value?.installed.includes(tool));
