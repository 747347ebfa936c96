import { median } from '../../../shared/stats.ts';

const MIN_SAMPLES = 5;
/** Scales the median absolute deviation to a standard deviation. */
const MAD_TO_SIGMA = 1.4826;
const SIGMAS = 5;
/** So that a very uniform fleet raises no outliers. */
const MIN_GAP_SHARE = 0.1;

/** The value below which a figure stands out from its peers; 0 when there are too few to say. */
export function outlierFloor(values: readonly number[]): number {
  if (values.length < MIN_SAMPLES) return 0;
  const middle = median(values);
  const sigma = MAD_TO_SIGMA * median(values.map((value) => Math.abs(value - middle)));
  return Math.max(0, middle - Math.max(SIGMAS * sigma, MIN_GAP_SHARE * middle));
}
