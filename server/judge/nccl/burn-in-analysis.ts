import { z } from 'zod';
import { append } from '../../../shared/collections.ts';
import type { Finding } from '../../../shared/finding.ts';
import { DEFAULT_BURN_IN_SECONDS } from '../../../shared/run-options.ts';
import { median, roundTo } from '../../../shared/stats.ts';
import { plural } from '../../../shared/text.ts';
import { guiltyInGroups } from '../../locate/groups.ts';
import { CONFIRMATIONS, isBad, SYMPTOMS } from '../../locate/symptom.ts';
import type { Profile } from '../../profiles/profile.ts';
import { defineLimits, sizeSchema } from '../../profiles/profile.ts';
import { benchCodes } from '../bench/codes.ts';
import { historyOf } from '../bench/history.ts';
import { readingOf, shortfallsOf, symptomDetails, valuesOf } from '../bench/readings.ts';
import type { Cohort } from '../check.ts';
import { defineCodes } from '../check.ts';
import { roundsIn, testedNodesOf } from '../evidence.ts';
import { heatLimits } from '../gpu/limits.ts';
import { gpuCodes, gpuValuesOf } from '../gpu/measurement.ts';
import { counterFindings, newKernelFindings } from '../load/findings.ts';
import { gpuName } from '../parts.ts';
import { ncclCodes } from './codes.ts';
import type { Measurement } from './measurement.ts';
import { isNcclAttempt, measure, ranksOf } from './measurement.ts';

/** However long it lasts, so that its evidence takes a bounded space. */
const MAX_ROUNDS = 48;
const MIN_ROUND_SECONDS = 5;
/** For making up rounds that a partner spoilt. */
const SPARE_ROUNDS = 16;
const MAX_HITCHES_IN_A_ROW = 3;
const MIN_ROUNDS_FOR_DECAY = 4;
/** A GPU loses a few percent as it warms up. */
const MATRIX_DECAY_SHARE = 0.9;
const COLLECTIVE_DECAY_SHARE = 0.75;

export const burnInLimits = defineLimits('burnIn', {
  minHours: z
    .number()
    .positive()
    .max(720)
    .optional()
    .describe("The least that earns a pass where the profile's plan is burn-in; by default 24"),
  size: sizeSchema.default('256MiB').describe('Of the all-reduce that runs beside the matrix products'),
});

export const burnInCodes = defineCodes({
  'burn-in.decay': {
    meaning:
      "In the last quarter of the burn-in, a GPU's matrix rate or the node's collectives were well below those of the first",
    remedy: "Check the cooling, and for collectives the ports' and NVLinks' error counters.",
  },
});

export const leastBurnInSeconds = (profile: Profile): number =>
  Math.round((burnInLimits.of(profile).minHours ?? DEFAULT_BURN_IN_SECONDS / 3600) * 3600);

export function burnInShapeOf({ spec, profile }: Cohort) {
  const seconds = spec.durationSeconds ?? leastBurnInSeconds(profile);
  const rounds = Math.max(1, Math.min(MAX_ROUNDS, Math.floor(seconds / MIN_ROUND_SECONDS)));
  return { seconds, rounds, roundSeconds: Math.ceil(seconds / rounds) };
}

export interface BurnInNode {
  state: 'running' | 'done' | 'stopped';
  findings: Finding[];
  /** Why it stopped, where no finding says. */
  reason?: string;
}

export function burnInAnalysisOf(cohort: Cohort): Map<string, BurnInNode> {
  const { rounds } = burnInShapeOf(cohort);
  const all = cohort.attempts
    .filter(isNcclAttempt)
    .filter(({ stage }) => stage === 'burn-in')
    .map(measure);
  const byNode = new Map<string, Measurement[]>();
  for (const each of all) for (const node of each.nodes) append(byNode, node, each);
  const readings = all.filter(({ usable }) => usable).map((each) => readingOf(each, []));
  const guilty = guiltyInGroups(readings);
  const open = readings.filter((reading) => isBad(reading) && !reading.nodes.some((node) => guilty.has(node)));
  const outOfRounds = roundsIn(cohort.attempts, 'burn-in') >= rounds + SPARE_ROUNDS;

  function conclude(node: string): BurnInNode {
    const own = byNode.get(node) ?? [];
    const finished = own.filter(({ usable, trouble }) => usable && !trouble);
    const stopped = (findings: Finding[], reason?: string): BurnInNode => ({ state: 'stopped', findings, reason });

    const local = gpuFaults(cohort, node, own);
    if (local.some(({ severity }) => severity === 'fail')) return stopped(local);
    const guilt = guilty.get(node);
    if (guilt && guilt.symptom !== 'slow')
      return stopped([
        ncclCodes.fail(
          `nccl.${guilt.symptom}`,
          symptomDetails(guilt.symptom, 'its collectives in the burn-in', guilt.readings),
        ),
      ]);
    const counted = [...counterFindings(cohort, node), ...newKernelFindings(cohort, node)].find(
      (each) => each && each.severity === 'fail',
    );
    if (counted) return stopped([], `it was stopped by ${counted.code}`);

    const recent = own.slice(-MAX_HITCHES_IN_A_ROW);
    const dropped = historyOf(recent, (details) => ncclCodes.error('nccl.worker', details)).dropped.get(node);
    if (dropped) return stopped([dropped]);

    const unexplained = open.filter(({ nodes }) => nodes.includes(node));
    const gravest = SYMPTOMS.find((symptom) => unexplained.some((reading) => reading.symptom === symptom));
    const details = gravest && symptomDetails(gravest, 'some of its collectives in the burn-in', unexplained);
    const done = finished.length >= rounds;
    if (details && (unexplained.length > CONFIRMATIONS.hang || (done && gravest === 'wrong-data')))
      return stopped([benchCodes.error('test.unsettled', details)]);
    if (!done)
      return outOfRounds
        ? stopped([], `only ${finished.length} of its ${rounds} rounds finished`)
        : { state: 'running', findings: [] };
    return {
      state: 'done',
      findings: [
        ...local,
        ...decayOf(cohort, node, finished),
        ...(details ? [benchCodes.warn('test.unsteady', details)] : []),
      ],
    };
  }

  const eligible = testedNodesOf(cohort.spec, cohort.nodes).filter((node) => !cohort.obstacleTo(node, 'burn-in'));
  return new Map(eligible.map((node) => [node, conclude(node)]));
}

/** Each of the node's GPUs, with what its matrix products gave in each round. */
function seriesOf(cohort: Cohort, node: string, rounds: Measurement[]) {
  return (cohort.factsOf(node).gpus?.value?.gpus ?? []).map((gpu) => ({
    part: gpuName(gpu),
    loads: rounds.flatMap(({ id, attempt }) => {
      const load = ranksOf(attempt.results.find((result) => result.node === node)).find(
        ({ pciAddress }) => pciAddress === gpu.pciAddress,
      )?.load;
      return load ? [{ id, ...load }] : [];
    }),
  }));
}

/** No partner can cause these. A wrong result needs no second showing: it may take another day to come again. */
function gpuFaults(cohort: Cohort, node: string, rounds: Measurement[]): Finding[] {
  const limits = heatLimits(cohort.profile);
  return seriesOf(cohort, node, rounds).flatMap(({ part, loads }) => {
    const wrong = loads.filter(({ wrongValues }) => wrongValues > 0);
    if (wrong.length > 0) {
      const evidence = wrong.map(({ id, wrongValues }) => `attempt ${id}: ${plural(wrongValues, 'wrong value')}`);
      return gpuCodes.fail('gpu.wrong-data', {
        part,
        message: `${part} gave different results for the same matrix products in the burn-in`,
        evidence,
      });
    }
    const hot = loads.flatMap((load) =>
      shortfallsOf(gpuValuesOf(load), limits)
        .slice(0, 1)
        .map((each) => ({ id: load.id, ...each })),
    );
    const last = hot.at(-1);
    if (!last) return [];
    return gpuCodes.at(hot.filter(({ limit }) => !limit.provisional).length > 1 ? 'fail' : 'warn', 'gpu.load-heat', {
      part,
      observed: last.value.value,
      expected: last.limit.value,
      unit: last.value.unit,
      message: `${part} reached ${last.value.value} ${last.value.unit} in ${last.value.label}, in ${plural(hot.length, 'round')} of the burn-in`,
      evidence: hot.map(({ id, value }) => `attempt ${id}: ${value.label}: ${value.value} ${value.unit}`),
    });
  });
}

function decayOf(cohort: Cohort, node: string, rounds: Measurement[]): Finding[] {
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
  const alone = rounds.every(({ nodes }) => nodes.length === 1);
  return fall(
    valuesOf(rounds, 'all_reduce'),
    (some) => Math.max(...some),
    COLLECTIVE_DECAY_SHARE,
    'its all-reduce',
    'GB/s',
  ).map((details) => burnInCodes.at(alone ? 'fail' : 'error', 'burn-in.decay', details));
}
