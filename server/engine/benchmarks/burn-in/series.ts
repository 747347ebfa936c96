import type { Finding } from '../../../../shared/finding.ts';
import { median, roundTo } from '../../../../shared/stats.ts';
import { plural } from '../../../../shared/text.ts';
import { gpuCodes, gpuLimitsOn, gpuValuesOf, isCrash } from '../../kit/gpu-tests.ts';
import { ranksOf } from '../../kit/nccl/measure.ts';
import { gpuName } from '../../kit/parts.ts';
import { shortfallsOf, valuesOf } from '../../kit/readings.ts';
import type { Cohort } from '../../model/check.ts';
import { defineCodes } from '../../model/outcome.ts';
import type { Measured } from '../../model/reading.ts';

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
});

/** Each of the node's GPUs, with what its matrix products gave in each round. */
function seriesOf(cohort: Cohort, node: string, rounds: Measured[]) {
  const ranks = rounds.flatMap(({ id, attempt }) =>
    ranksOf(attempt.results.find((result) => result.node === node)).map((rank) => ({ id, ...rank })),
  );
  return (cohort.factsOf(node).gpus?.value?.gpus ?? []).map((gpu) => {
    const own = ranks.filter(({ pciAddress }) => pciAddress === gpu.pciAddress);
    return {
      part: gpuName(gpu),
      crashes: own.flatMap(({ id, message }) => (isCrash(message) ? `attempt ${id}: ${message}` : [])),
      loads: own.flatMap(({ id, load }) => (load ? [{ id, ...load }] : [])),
    };
  });
}

/** No partner can cause these. A wrong result needs no second showing: it may take another day to come again. */
export function gpuFaults(cohort: Cohort, node: string, rounds: Measured[]): Finding[] {
  const limits = gpuLimitsOn('matrix', cohort.profile, []);
  return seriesOf(cohort, node, rounds).flatMap(({ part, loads, crashes }) => {
    const crashed = crashes.length > 0 && {
      part,
      message: `work on ${part} crashed in ${plural(crashes.length, 'round')} of the burn-in`,
      evidence: crashes,
    };
    // Unless the same work has also run to its end here, the fault may be ours.
    if (crashed && crashes.length > 1 && loads.length > 0) return gpuCodes.fail('gpu.crash', crashed);
    const wrong = loads.filter(({ wrongValues }) => wrongValues > 0);
    if (wrong.length > 0) {
      const evidence = wrong.map(({ id, wrongValues }) => `attempt ${id}: ${plural(wrongValues, 'wrong value')}`);
      return gpuCodes.fail('gpu.wrong-data', {
        part,
        message: `${part} gave different results for the same matrix products in the burn-in`,
        evidence,
      });
    }
    const missed = loads.flatMap((load) =>
      shortfallsOf(gpuValuesOf(load), limits)
        .slice(0, 1)
        .map((each) => ({ id: load.id, ...each })),
    );
    const last = missed.at(-1);
    if (!last) return crashed ? gpuCodes.warn('gpu.crash', crashed) : [];
    const code = missed.every(({ value }) => value.figure === 'sustainedTFLOPS') ? 'gpu.matrix-rate' : 'gpu.load-heat';
    return gpuCodes.at(missed.filter(({ limit }) => !limit.provisional).length > 1 ? 'fail' : 'warn', code, {
      part,
      observed: last.value.value,
      expected: last.limit.value,
      unit: last.value.unit,
      message: `${part} reached ${last.value.value} ${last.value.unit} in ${last.value.label}, in ${plural(missed.length, 'round')} of the burn-in`,
      evidence: missed.map(({ id, value }) => `attempt ${id}: ${value.label}: ${value.value} ${value.unit}`),
    });
  });
}

export function decayOf(cohort: Cohort, node: string, rounds: Measured[]): Finding[] {
  if (rounds.length < MIN_ROUNDS_FOR_DECAY) return [];
  const quarter = Math.max(2, rounds.length >> 2);
  const evidence = [rounds[0], rounds.at(-1)].map(
    (round, index) => `attempt ${round?.id}: the ${index ? 'last' : 'first'} round`,
  );

  function fall(values: number[], typical: (some: number[]) => number, share: number, subject: string, unit: string) {
    const [first = 0, last = 0] = [values.slice(0, quarter), values.slice(-quarter)].map(typical);
    const message = `${subject} fell from ${first} to ${last} ${unit} in the burn-in`;
    return last < share * first
      ? [{ observed: last, expected: roundTo(share * first, 1), unit, message, evidence }]
      : [];
  }

  const matrix = seriesOf(cohort, node, rounds).flatMap(({ part, loads }) =>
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
  const alike = rounds.filter(({ nodes }) => nodes.length === rounds[0]?.nodes.length);
  if (alike.length < 2 * quarter) return [];
  const alone = alike[0]?.nodes.length === 1;
  return fall(
    valuesOf(alike, 'all_reduce'),
    (some) => Math.max(...some),
    COLLECTIVE_DECAY_SHARE,
    'its all-reduce',
    'GB/s',
  ).map((details) => burnInCodes.at(alone ? 'fail' : 'error', 'burn-in.decay', details));
}
