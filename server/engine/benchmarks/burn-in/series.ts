import { append, cachedBy } from '../../../../shared/collections.ts';
import { type GpuResult, MATRIX_RATES } from '../../../../shared/facts/gpu-tests.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { median, roundTo } from '../../../../shared/stats.ts';
import { plural } from '../../../../shared/text.ts';
import { gpuCodes, gpuLimitsOn, gpuValuesOf, isCrash } from '../../kit/gpu-tests.ts';
import { ranksOf } from '../../kit/nccl/measure.ts';
import type { NcclTask } from '../../kit/nccl/task.ts';
import { gpuName } from '../../kit/parts.ts';
import { compareProducts, productDoubt } from '../../kit/products.ts';
import { shortfallsOf, valuesOf } from '../../kit/readings.ts';
import type { Cohort } from '../../model/check.ts';
import { defineCodes } from '../../model/outcome.ts';
import type { Measured } from '../../model/reading.ts';
import { type Attempt, attemptId } from '../../model/run.ts';

const MIN_ROUNDS_FOR_DECAY = 4;
/** A GPU loses a few percent as it warms up. */
const MATRIX_DECAY_SHARE = 0.9;
const COLLECTIVE_DECAY_SHARE = 0.75;

export const burnInCodes = defineCodes({
  'burn-in.decay': {
    meaning:
      "In the last quarter of the burn-in, a GPU's matrix rate or the node's collectives were well below those of the first",
    remedy: "Check the cooling, and for collectives the ports' and NVLinks' error counters.",
  },
  'burn-in.errors': {
    meaning:
      "In a burn-in that must have none, a GPU crashed or logged an Xid, or a link dropped. The first restarts the node's clock, and the second fails it",
    remedy:
      "For a GPU, read the kernel log and have it replaced. For a port, replace the cable, and check the switch's port.",
  },
});

/** One GPU, with what it gave in each round. */
export interface GpuSeries {
  node: string;
  pciAddress: string;
  model: string | null;
  part: string;
  crashes: { id: string; round: number; message: string }[];
  loads: ({ id: string; attempt: Attempt<NcclTask> } & GpuResult)[];
}

/** Kept, since every later round asks again. A crash shows in the worker's own call or in NCCL's, whichever comes first. */
const ranksIn = cachedBy(({ results }: Attempt) =>
  results.flatMap((result) =>
    ranksOf(result).map(({ pciAddress, message, log, load }) => ({
      gpu: `${result.node} ${pciAddress}`,
      crash: [message, ...log.warnings].find(isCrash),
      load,
    })),
  ),
);

export function seriesOf(cohort: Cohort, attempts: readonly Attempt<NcclTask>[]): Map<string, GpuSeries[]> {
  const byNode = new Map<string, GpuSeries[]>();
  const byGpu = new Map<string, GpuSeries>();
  for (const node of cohort.nodes)
    for (const gpu of cohort.factsOf(node).gpus?.value?.gpus ?? []) {
      const series = {
        node,
        pciAddress: gpu.pciAddress ?? '',
        model: gpu.model,
        part: gpuName(gpu),
        crashes: [],
        loads: [],
      };
      append(byNode, node, series);
      byGpu.set(`${node} ${gpu.pciAddress}`, series);
    }
  for (const attempt of attempts)
    for (const { gpu, crash, load } of ranksIn(attempt)) {
      const id = attemptId(attempt);
      if (crash) byGpu.get(gpu)?.crashes.push({ id, round: attempt.round, message: crash });
      if (load) byGpu.get(gpu)?.loads.push({ id, attempt, ...load });
    }
  return byNode;
}

const productsOf = ({ node, pciAddress, loads }: GpuSeries) =>
  loads.flatMap(({ id, products = [] }) => products.map((product) => ({ ...product, node, pciAddress, id })));

/** No partner can cause these. A wrong result needs no second showing: it may take another day to come again. */
export function gpuFaultsIn(cohort: Cohort, all: readonly GpuSeries[]): (gpu: GpuSeries) => Finding[] {
  const limits = gpuLimitsOn('matrix', cohort.profile, []);
  const verdictOn = compareProducts(cohort, all.flatMap(productsOf));
  return (gpu) => {
    const { part, loads } = gpu;
    const verdicts = productsOf(gpu).map((product) => ({ id: product.id, ...verdictOn(product) }));
    const wrong = [
      ...loads.flatMap(({ id, wrongValues }) =>
        wrongValues > 0 ? { id, detail: plural(wrongValues, 'wrong value') } : [],
      ),
      ...verdicts.filter(({ state }) => state === 'wrong'),
    ];
    if (wrong[0]) {
      const message = `${part} gave wrong results in the burn-in: ${wrong[0].detail}`;
      const evidence = wrong.map(({ id, detail }) => `attempt ${id}: ${detail}`);
      return [gpuCodes.fail('gpu.wrong-data', { part, message, evidence })];
    }
    const doubts = verdicts.flatMap((verdict) => productDoubt(verdict, part) ?? []).slice(0, 1);
    const missed = loads.flatMap((load) =>
      shortfallsOf(gpuValuesOf(load), limits)
        .slice(0, 1)
        .map((each) => ({ id: load.id, ...each })),
    );
    const last = missed.at(-1);
    if (!last) return doubts;
    const code = missed.every(({ value }) => value.figure === MATRIX_RATES.bf16) ? 'gpu.matrix-rate' : 'gpu.load-heat';
    const finding = gpuCodes.at(missed.filter(({ limit }) => !limit.provisional).length > 1 ? 'fail' : 'warn', code, {
      part,
      observed: last.value.value,
      expected: last.limit.value,
      unit: last.value.unit,
      message: `${part} reached ${last.value.value} ${last.value.unit} in ${last.value.label}, in ${plural(missed.length, 'round')} of the burn-in`,
      evidence: missed.map(({ id, value }) => `attempt ${id}: ${value.label}: ${value.value} ${value.unit}`),
    });
    return [finding, ...doubts];
  };
}

/** Where the burn-in has no term on errors. Unless the same work has also run to its end, the fault may be ours. */
export function crashFindings({ part, crashes }: GpuSeries, hasWorked: boolean): Finding[] {
  if (crashes.length === 0) return [];
  return [
    gpuCodes.at(crashes.length > 1 && hasWorked ? 'fail' : 'warn', 'gpu.crash', {
      part,
      message: `work on ${part} crashed in ${plural(crashes.length, 'round')} of the burn-in`,
      evidence: crashes.map(({ id, message }) => `attempt ${id}: ${message}`),
    }),
  ];
}

export function decayOf(gpus: readonly GpuSeries[], rounds: Measured<NcclTask>[]): Finding[] {
  if (rounds.length < MIN_ROUNDS_FOR_DECAY) return [];
  const evidence = [rounds[0], rounds.at(-1)].map(
    (round, index) => `attempt ${round?.id}: the ${index ? 'last' : 'first'} round`,
  );

  function fall(values: number[], typical: (some: number[]) => number, share: number, subject: string, unit: string) {
    const quarter = Math.max(2, values.length >> 2);
    const [first = 0, last = 0] = [values.slice(0, quarter), values.slice(-quarter)].map(typical);
    const message = `${subject} fell from ${first} to ${last} ${unit} in the burn-in`;
    return values.length >= MIN_ROUNDS_FOR_DECAY && last < share * first
      ? [{ observed: last, expected: roundTo(share * first, 1), unit, message, evidence }]
      : [];
  }

  const matrix = gpus.flatMap(({ part, loads }) =>
    fall(
      loads.flatMap(({ figures }) => figures.sustainedTFLOPS ?? []),
      median,
      MATRIX_DECAY_SHARE,
      `the matrix rate of ${part}`,
      'TFLOP/s',
    ).map((details) => burnInCodes.fail('burn-in.decay', { part, ...details })),
  );
  if (matrix.length > 0) return matrix;
  // The best of a quarter, since any one round may have had a slow partner. The fabric can still be the cause, so it fails no node that had one.
  const size = Math.max(...rounds.map(({ nodes }) => nodes.length));
  // Each load leaves the collective another share of the GPU, so only rounds under one load are compared.
  const alike = rounds.filter(
    ({ nodes, attempt }) => nodes.length === size && (attempt.task.load ?? 'bf16') === 'bf16',
  );
  return fall(
    valuesOf(alike, 'all_reduce'),
    (some) => Math.max(...some),
    COLLECTIVE_DECAY_SHARE,
    'its all-reduce',
    'GB/s',
  ).map((details) => burnInCodes.at(size === 1 ? 'fail' : 'error', 'burn-in.decay', details));
}
