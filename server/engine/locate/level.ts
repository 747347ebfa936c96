import type { Trial } from './symptom.ts';

// How fast a part is, from its readings. A score is the logarithm of a figure over its floor, so 0 is the floor.

/** Readings further apart than this are not the same thing measured twice. */
export const SAME_SIGMAS = 3;
const RANGE_SIGMAS = 2;
/** So many readings, none of them under the floor, show that a part is above it however near they come. */
const UNANIMOUS = 5;
/** A range this narrow has found where the part is, and more readings would only say so again. */
const NARROW = 0.02;

export interface PairReading extends Trial {
  /** Whether this was the only pair to leave either of its leaves at the time. */
  soloOnUplink: boolean;
  score: number;
  /** Whether some of its operations took far longer than most. */
  jittery?: boolean;
}

/** `margin` is the figure over its floor: 0 where the test broke, and infinite where nothing limits it. */
export const scoreOf = (margin: number): number => Math.log(Math.min(10, Math.max(0.01, margin)));

export interface Level {
  mid: number;
  low: number;
  high: number;
  /** Whether it is above the floor by more than its standard error. */
  clear: boolean;
  /** Whether its range still takes in the floor, and more readings would narrow it. */
  open: boolean;
}

/**
 * The mean of the best readings that agree with each other, since dips and bad partners only ever lower one. Among
 * four or more, the very best may be luck, unless `trustBest`.
 */
export function levelOf(readings: readonly PairReading[], sigma: number, trustBest = false): Level | null {
  if (readings.length === 0) return null;
  let [best, second, worst] = [-Infinity, -Infinity, Infinity];
  for (const { score } of readings) {
    second = Math.max(second, Math.min(best, score));
    best = Math.max(best, score);
    worst = Math.min(worst, score);
  }
  let mid = trustBest || readings.length < 4 ? best : second;
  let count = 0;
  for (let before = -1; count > before && count < readings.length; ) {
    let total = 0;
    [before, count] = [count, 0];
    for (const { score } of readings) {
      if (Math.abs(score - mid) > SAME_SIGMAS * sigma) continue;
      total += score;
      count++;
    }
    mid = total / count;
  }
  const error = sigma / Math.sqrt(count);
  const [low, high] = [mid - RANGE_SIGMAS * error, mid + RANGE_SIGMAS * error];
  const unanimous = readings.length >= UNANIMOUS && worst >= 0;
  return {
    mid,
    low,
    high,
    clear: unanimous || mid >= error,
    open: !unanimous && low < 0 && high >= 0 && high - low > NARROW,
  };
}
