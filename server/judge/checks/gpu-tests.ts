import { required } from '../../../shared/errors.ts';
import type { GpuFigure, GpuTest } from '../../../shared/facts/gpu-tests.ts';
import { gpuPart } from '../../engine/model/part.ts';
import { needsGpus } from '../../profiles/hardware.ts';
import { benchCodes } from '../bench/codes.ts';
import { type BenchReading, shortfallsOf } from '../bench/readings.ts';
import { type SoloPart, soloOutcome, soloReadings } from '../bench/solo-outcome.ts';
import { defineCheck } from '../check.ts';
import { GPU_ANALYSES, GPU_CHECKS } from '../gpu/analysis.ts';
import { gpuTestLimits } from '../gpu/limits.ts';
import { gpuCodes } from '../gpu/measurement.ts';
import { gpuName } from '../parts.ts';

const HEAT: string[] = ['throttledPercent', 'temperatureC', 'memoryTemperatureC'] satisfies GpuFigure[];

const SYMPTOM_CODES = { 'wrong-data': 'gpu.wrong-data', error: 'gpu.crash', hang: 'gpu.hang' } as const;

function slowCode(test: GpuTest, { measured, limits }: BenchReading) {
  const missed = shortfallsOf(measured.values, limits).map(({ value }) => value.figure);
  // The cause, where it was seen, rather than its effect.
  if (missed.includes('pcieGeneration')) return 'gpu.pcie-speed';
  if (missed.some((figure) => HEAT.includes(figure))) return 'gpu.load-heat';
  return test === 'copies' ? 'gpu.copy-bandwidth' : 'gpu.matrix-rate';
}

function gpuTestCheck(test: GpuTest, summary: string, spoiltBy: string[] = []) {
  const findingFor: SoloPart['findingFor'] = (symptom, severity, details, readings) => {
    const last = required(readings.at(-1), 'a reading');
    const code = symptom === 'slow' ? slowCode(test, last) : SYMPTOM_CODES[symptom];
    const shown = last.measured.values.filter(({ figure }) =>
      /^(pcieGen|smMHz|temperatureC|powerW|throttled)/.test(figure),
    );
    const state = shown.map(({ label, value, unit }) => `${label}: ${value} ${unit}`).join('; ');
    return gpuCodes.at(severity, code, {
      ...details,
      evidence: [...(details.evidence ?? []), ...(state ? [`attempt ${last.id}: ${state}`] : [])],
    });
  };

  return defineCheck({
    id: GPU_CHECKS[test],
    summary,
    scope: 'node',
    needs: ['gpus'],
    dependsOn: ['gpu.idle'],
    spoiltBy: ['kernel', 'gpu.memory', 'gpu.mode', 'gpu.thermal', 'gpu.fabric', ...spoiltBy],
    limits: [gpuTestLimits],
    codes: [gpuCodes, benchCodes],
    requiredBy: needsGpus,
    setUpBy: () => (test === 'matrix' ? ['gpus.matrixSeconds'] : []),
    chart: {
      title: test === 'matrix' ? 'Each GPU under load' : 'Each GPU',
      readings: (cohort) => soloReadings(cohort.memo(GPU_ANALYSES[test]).conclusions),
    },

    judge({ node, facts, cohort }) {
      const { conclusions, dropped, someoneWorks } = cohort.memo(GPU_ANALYSES[test]);
      return facts.gpus.gpus.map((gpu) =>
        soloOutcome(conclusions.get(node)?.get(gpu.pciAddress ?? ''), dropped.get(node), {
          part: gpuPart(gpu.index),
          subject: gpuName(gpu),
          place: { part: gpuName(gpu) },
          // Work that ends badly on every GPU may be our own doing.
          findingFor: (symptom, severity, ...rest) =>
            findingFor(symptom, someoneWorks || symptom === 'wrong-data' ? severity : 'error', ...rest),
        }),
      );
    },
  });
}

export const gpuPattern = gpuTestCheck('memory', "Nearly all of each GPU's memory gives back six patterns unchanged.");

export const gpuCopies = gpuTestCheck(
  'copies',
  'Copies to, from and within each GPU, and to the next one, are right and fast, on a PCIe link at its full speed.',
  ['gpu.pcie', 'nvlink', 'gpu.pattern'],
);

export const gpuMatrix = gpuTestCheck(
  'matrix',
  'With all GPUs at work, bf16 matrix products are fast, repeat bit for bit, and cause no throttling.',
  ['gpu.pattern'],
);
