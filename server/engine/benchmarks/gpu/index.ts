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
import { compareProducts, type ProductVerdict, productDoubt } from '../../kit/products.ts';
import { type Fault, shortfallsOf } from '../../kit/readings.ts';
import { type Cohort, defineBenchmark, type Subject } from '../../model/check.ts';
import { needsGpus } from '../../model/hardware.ts';
import { type CheckOutcome, isClear, outcome } from '../../model/outcome.ts';
import { gpuPart, isSamePart } from '../../model/part.ts';
import type { Measured, Reading } from '../../model/reading.ts';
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

const gpuCountIn = (cohort: Cohort) => cohort.factsOf(cohort.nodes[0] ?? '').gpus?.value?.gpus.length ?? 1;

const historyAt = (cohort: Cohort, test: GpuTest) =>
  historyOf(
    gpuKind,
    attemptsAt(gpuKind, cohort).filter(({ task }) => task.test === test),
  );

/** A product that like GPUs or the CPU show to be wrong counts as wrong data. */
function matrixHistoryOf(cohort: Cohort) {
  const { usable, dropped } = historyAt(cohort, 'matrix');
  const productsIn = ({ nodes: [node = ''], key = '', products = [] }: Measured) =>
    products.map((product) => ({ ...product, node, pciAddress: key }));
  const verdictOn = compareProducts(cohort, usable.flatMap(productsIn));
  const lasts = new Map<string, ProductVerdict & { offReference: number }>();
  const judged = usable.map((each) => {
    const [product] = productsIn(each);
    if (!product) return each;
    const verdict = verdictOn(product);
    lasts.set(`${product.node} ${product.pciAddress}`, { ...verdict, offReference: product.offReference });
    return verdict.state === 'wrong'
      ? { ...each, trouble: { symptom: 'wrong-data' as const, detail: verdict.detail } }
      : each;
  });
  return { usable: judged, dropped, lasts };
}

/** What only other GPUs have shown, only a retest beside other GPUs can clear. */
function withProduct(cohort: Cohort, node: string, judged: CheckOutcome): CheckOutcome {
  const gpu = partsOf(cohort, node).find(({ part }) => isSamePart(part, judged.part));
  const verdict = cohort.memo(matrixHistoryOf).lasts.get(`${node} ${gpu?.key}`);
  if (!gpu || !verdict) return judged;
  const bar = { figure: 'likeGpus', basis: 'profile' as const, value: 2 };
  if (!isClear(judged)) return verdict.state === 'wrong' && verdict.offReference === 0 ? { ...judged, bar } : judged;
  const doubt = productDoubt(verdict, gpu.subject);
  if (doubt) return { ...outcome([doubt], judged.part), ...(verdict.state === 'disputed' && { bar }) };
  return { ...judged, figures: { ...judged.figures, likeGpus: { value: verdict.likeGpus, heldTo: [] } } };
}

function gpuTest(test: GpuTest, id: string, title: string, spoiltBy: string[] = []) {
  const gpus = partTest<GpuTask>({
    id,
    title,
    task: gpuKind,
    stage: 'gpu',
    historyOf: (cohort) => (test === 'matrix' ? cohort.memo(matrixHistoryOf) : historyAt(cohort, test)),
    // It takes three GPUs to say which of them is wrong.
    testsPartners: (cohort) => test === 'matrix' && gpuCountIn(cohort) < 3,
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
  ...gpuTest('copies', 'gpu.copies', 'Each GPU', ['gpu.pcie', 'nvlink', 'gpu.pattern', 'host.memory']),
  summary:
    'Copies to, from and within each GPU, and to the next one, are right and fast, on a PCIe link at its full speed.',
  seconds: (cohort) => 2 * gpuCountIn(cohort),
});

const matrix = gpuTest('matrix', 'gpu.matrix', 'Each GPU under load', ['gpu.pattern']);

export const gpuMatrix = defineBenchmark({
  ...matrix,
  judge: (subject) => matrix.judge(subject).map((judged) => withProduct(subject.cohort, subject.node, judged)),
  summary:
    'With all GPUs at work, bf16 matrix products are fast, cause no throttling, and agree with their repeats, like GPUs and the CPU.',
  setUpBy: () => ['gpus.matrixSeconds'],
  tools: () => ['libcublas'],
  seconds: (cohort) => 2 + matrixSecondsOf(cohort),
});
