import { groupsOf } from '../../../../shared/collections.ts';
import { MATRIX_RATES } from '../../../../shared/facts/gpu-tests.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { median } from '../../../../shared/stats.ts';
import { gpuCodes, gpuValuesOf } from '../../kit/gpu-tests.ts';
import { peerFloor, readingOf, shortfallDetails } from '../../kit/readings.ts';
import type { Measured, Reading } from '../../model/reading.ts';
import type { GpuSeries } from './series.ts';

// Each GPU's usual rate in each format, against those of like GPUs.

const RATES = Object.values(MATRIX_RATES);
/** One round alone may have met a passing dip. */
const MIN_ROUNDS = 2;

function usualRatesOf({ node, pciAddress, loads }: GpuSeries): Measured | null {
  const last = loads.at(-1);
  if (!last) return null;
  const usual = RATES.flatMap((figure) => {
    const seen = loads.flatMap(({ figures }) => figures[figure] ?? []);
    return seen.length >= MIN_ROUNDS ? [[figure, median(seen)]] : [];
  });
  const values = gpuValuesOf({ figures: Object.fromEntries(usual), wrongValues: 0 }).map((each) => ({
    ...each,
    part: pciAddress,
  }));
  return { id: last.id, attempt: last.attempt, nodes: [node], usable: true, errors: [], trouble: null, values };
}

export function ratesOf(all: readonly GpuSeries[]): Map<GpuSeries, Reading> {
  return new Map(
    groupsOf(all, ({ model }) => model).flatMap((alike) => {
      const measured = alike.flatMap((gpu) => [usualRatesOf(gpu)].flatMap((rates) => (rates ? { gpu, rates } : [])));
      const floors = RATES.map((figure) =>
        peerFloor(
          figure,
          measured.map(({ rates }) => rates),
        ),
      );
      return measured.map(({ gpu, rates }) => [gpu, readingOf(rates, floors)] as const);
    }),
  );
}

export function rateFindings({ part }: GpuSeries, reading: Reading | undefined): Finding[] {
  const details = reading && shortfallDetails([reading], `over the burn-in, ${part}`);
  return details ? [gpuCodes.fail('gpu.matrix-rate', { ...details, part })] : [];
}
