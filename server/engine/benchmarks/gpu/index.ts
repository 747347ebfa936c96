import { required } from '../../../../shared/errors.ts';
import type { GpuFigure, GpuTest } from '../../../../shared/facts/gpu-tests.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { attemptsAt, historyOf } from '../../kit/attempts.ts';
import { benchCodes } from '../../kit/codes.ts';
import { gpuCodes, gpuLimitsOn, gpuTestLimits } from '../../kit/gpu-tests.ts';
import { WORKER_START_SECONDS } from '../../kit/nccl/kind.ts';
import { wholeNode } from '../../kit/nccl/task.ts';
import { partTest, type TestedPart } from '../../kit/part-test.ts';
import { gpuName } from '../../kit/parts.ts';
import { type Fault, shortfallsOf } from '../../kit/readings.ts';
import { type Cohort, defineBenchmark, type Subject } from '../../model/check.ts';
import { needsGpus } from '../../model/hardware.ts';
import { gpuPart } from '../../model/part.ts';
import type { Reading } from '../../model/reading.ts';
import { type GpuTask, gpuKind } from './task.ts';

// Three tests of each GPU by itself, which differ only in what the worker is asked to do.

const DEADLINE_MS = 60_000;

/** These depend only on the GPU. */
const BY_MODEL: GpuFigure[] = ['withinGpuGBps', 'sustainedTFLOPS'];
/** These depend on its slot too, so they are compared only with the same slot of other nodes. */
const BY_SLOT: GpuFigure[] = ['toGpuGBps', 'fromGpuGBps', 'toNextGpuGBps'];

const HEAT: string[] = ['throttledPercent', 'temperatureC', 'memoryTemperatureC'] satisfies GpuFigure[];
/** Shown with a finding. */
const CONDITIONS: string[] = [
  'pcieGeneration',
  'smMHz',
  'temperatureC',
  'powerW',
  'throttledPercent',
] satisfies GpuFigure[];

const SYMPTOM_CODES = { 'wrong-data': 'gpu.wrong-data', error: 'gpu.crash', hang: 'gpu.hang' } as const;

const matrixSecondsOf = ({ profile, spec }: Cohort): number =>
  gpuTestLimits.of(profile).matrixSeconds ?? (spec.plan === 'quick' ? 3 : 10);

function slowCode(test: GpuTest, { measured, limits }: Reading) {
  const missed = shortfallsOf(measured.values, limits).map(({ value }) => value.figure);
  // The cause, where it was seen, rather than its effect.
  if (missed.includes('pcieGeneration')) return 'gpu.pcie-speed';
  if (missed.some((figure) => HEAT.includes(figure))) return 'gpu.load-heat';
  return test === 'copies' ? 'gpu.copy-bandwidth' : 'gpu.matrix-rate';
}

function findingFor(test: GpuTest, { symptom, severity, details, readings }: Fault): Finding {
  const last = required(readings.at(-1), 'a reading');
  const shown = last.measured.values.filter(({ figure }) => CONDITIONS.includes(figure));
  const state = shown.map(({ label, value, unit }) => `${label}: ${value} ${unit}`).join('; ');
  return gpuCodes.at(severity, symptom === 'slow' ? slowCode(test, last) : SYMPTOM_CODES[symptom], {
    ...details,
    evidence: [...(details.evidence ?? []), ...(state ? [`attempt ${last.id}: ${state}`] : [])],
  });
}

const partsOf = (cohort: Cohort, node: string): TestedPart[] =>
  (cohort.factsOf(node).gpus?.value?.gpus ?? []).map((gpu) => ({
    part: gpuPart(gpu.index),
    key: gpu.pciAddress ?? '',
    subject: gpuName(gpu),
    place: { part: gpuName(gpu) },
    comparedBy: Object.fromEntries([
      ...BY_MODEL.map((figure) => [figure, `${gpu.model}`]),
      ...BY_SLOT.map((figure) => [figure, `${gpu.model} ${gpu.pciAddress}`]),
    ]),
  }));

function gpuTest(test: GpuTest, id: string, title: string, spoiltBy: string[] = []) {
  const gpus = partTest<GpuTask>({
    id,
    title,
    task: gpuKind,
    stage: 'gpu',
    historyOf: (cohort) =>
      historyOf(
        gpuKind,
        attemptsAt(gpuKind, cohort).filter(({ task }) => task.test === test),
      ),
    partsOf,
    limitsOn: ({ profile }, { values }) => gpuLimitsOn(test, profile, values),
    // Every GPU of a node runs again while one is in doubt, since heat and power depend on them all.
    taskFor(cohort, node, inDoubt) {
      if (inDoubt.every(({ key }) => !key)) return null;
      const { gpus } = wholeNode(cohort, node);
      return {
        kind: 'gpu',
        test,
        members: [{ node, gpus }],
        seconds: matrixSecondsOf(cohort),
        deadlineMs: DEADLINE_MS,
      };
    },
  });
  return {
    ...gpus.benchmark,
    needs: ['gpus'] as const,
    dependsOn: ['gpu.idle'],
    spoiltBy: ['kernel', 'gpu.memory', 'gpu.mode', 'gpu.thermal', 'gpu.fabric', ...spoiltBy],
    limits: [gpuTestLimits],
    codes: [gpuCodes, benchCodes],
    requiredBy: needsGpus,
    setUpBy: () => [],
    tools: () => [],
    judge: ({ node, cohort }: Subject<never>) => gpus.outcomesOn(cohort, node, (fault) => findingFor(test, fault)),
  };
}

export const gpuPattern = defineBenchmark({
  ...gpuTest('memory', 'gpu.pattern', 'Each GPU'),
  summary: "Nearly all of each GPU's memory gives back six patterns unchanged.",
  seconds: () => WORKER_START_SECONDS + 2,
});

export const gpuCopies = defineBenchmark({
  ...gpuTest('copies', 'gpu.copies', 'Each GPU', ['gpu.pcie', 'nvlink', 'gpu.pattern']),
  summary:
    'Copies to, from and within each GPU, and to the next one, are right and fast, on a PCIe link at its full speed.',
  seconds: (cohort) => 2 * (cohort.factsOf(cohort.nodes[0] ?? '').gpus?.value?.gpus.length ?? 1),
});

export const gpuMatrix = defineBenchmark({
  ...gpuTest('matrix', 'gpu.matrix', 'Each GPU under load', ['gpu.pattern']),
  summary: 'With all GPUs at work, bf16 matrix products are fast, repeat bit for bit, and cause no throttling.',
  setUpBy: () => ['gpus.matrixSeconds'],
  tools: () => ['libcublas'],
  seconds: (cohort) => 2 + matrixSecondsOf(cohort),
});
