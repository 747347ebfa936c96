import { roundTo } from './stats.ts';

export const KiB = 2 ** 10;
export const MiB = 2 ** 20;
export const GiB = 2 ** 30;
export const HOUR_MS = 3_600_000;
export const DAY_MS = 86_400_000;

const BINARY_UNITS: Record<string, number> = { GiB, MiB, KiB, B: 1 };

/** "512MiB" in bytes, or null. "MB" and "M" are refused, since tools disagree on what they mean. */
export function parseSizeBytes(text: string): number | null {
  const [, digits, unit = ''] = /^(\d{1,12}) ?(B|KiB|MiB|GiB)$/.exec(text.trim()) ?? [];
  const factor = BINARY_UNITS[unit];
  return factor === undefined ? null : Number(digits) * factor;
}

export function formatSize(bytes: number): string {
  const [unit, factor] = Object.entries(BINARY_UNITS).find(([, size]) => bytes >= size && bytes % size === 0) ?? [
    'B',
    1,
  ];
  return `${bytes / factor} ${unit}`;
}

export function durationText(seconds: number): string {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${roundTo(seconds / 3600, 1)} h` : `${Math.round(seconds / 86_400)} days`;
}

export const gbpsToGBps = (gbps: number): number => gbps / 8;
