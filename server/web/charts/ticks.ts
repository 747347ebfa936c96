import { range } from '../../../shared/collections.ts';

/** About four round numbers. */
export function ticksBetween(from: number, to: number): number[] {
  const rough = (to - from) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10) * power;
  const first = Math.ceil(from / step);
  return range(Math.floor(to / step) - first + 1).map((at) => Number(((first + at) * step).toPrecision(10)));
}
