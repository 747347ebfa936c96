import { range } from '../../shared/collections.ts';
import { durationText } from '../../shared/units.ts';
import type { MeasureInfo, MeasureLimit } from '../engine/model/digest.ts';

/** Four significant figures, as findings have them. */
export const figureText = (value: number): string =>
  Number(value.toPrecision(4)).toLocaleString('en', { maximumSignificantDigits: 4 });

export const countText = (count: number): string => count.toLocaleString('en');

export const unitText = (unit: string): string => (unit === 'us' ? 'µs' : unit);

export const withUnit = (value: number | string | undefined, unit = ''): string =>
  value === undefined ? '' : `${value} ${unitText(unit)}`.trim();

/** In UTC, so that both sides of a dispute read the same time. */
export const timeText = (iso: string): string => `${iso.slice(0, 10)} ${iso.slice(11, 16)} UTC`;

/** Of a run that has ended. */
export const tookText = ({ startedAt, endedAt }: { startedAt: string; endedAt?: string }): string | undefined =>
  endedAt && durationText((Date.parse(endedAt) - Date.parse(startedAt)) / 1000);

export const sentence = (text: string): string => text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());

export function limitText(
  { lowerIsBetter }: Pick<MeasureInfo, 'lowerIsBetter'>,
  { basis, provisional, value }: MeasureLimit,
): string {
  return `${basis === 'peers' ? "peers' " : provisional ? 'provisional ' : ''}${lowerIsBetter ? 'limit' : 'floor'} ${figureText(value)}`;
}

/** About four round numbers. */
export function ticksBetween(from: number, to: number): number[] {
  const rough = (to - from) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10) * power;
  const first = Math.ceil(from / step);
  return range(Math.floor(to / step) - first + 1).map((at) => Number(((first + at) * step).toPrecision(10)));
}
