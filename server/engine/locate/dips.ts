import { CONFIRMATIONS, type Trial } from './symptom.ts';

/** What a fleet is taken to have, until enough readings show more. */
const USUAL_DIP_RATE = 0.01;
const MIN_SAMPLES = 200;
/** For one port. A node has eight, and it should be wrongly failed about once in 100,000 runs. */
const FALSE_ALARM_RISK = 1e-6;

/** How often readings between working ports are slow. */
export function dipRateIn(readings: readonly Trial[]): number {
  if (readings.length < MIN_SAMPLES) return USUAL_DIP_RATE;
  return Math.max(USUAL_DIP_RATE, readings.filter(({ symptom }) => symptom === 'slow').length / readings.length);
}

/** How many of so many readings must be low before passing dips are no explanation. A port's risk is shared among the `cases` that it is in. */
export function lowReadingsNeeded(readings: number, dipRate: number, cases = 1): number {
  // The number of ways to choose k readings, times the chance that all k dip: a bound on seeing k or more.
  let chance = 1;
  for (let k = 1; ; k++) {
    chance *= ((Math.max(readings, k) - k + 1) / k) * Math.min(dipRate, 0.5);
    if (k >= CONFIRMATIONS.slow && chance <= FALSE_ALARM_RISK / cases) return k;
  }
}
