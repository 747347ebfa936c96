import type { Symptom } from '../model/reading.ts';
import { confirmedSymptom, isBad, type Trial } from './symptom.ts';

const MAX_READINGS = 7;

export interface SoloConclusion<R> {
  state: 'good' | 'guilty' | 'doubt' | 'unsettled';
  symptom: Symptom | null;
  readings: R[];
}

/** For a test with no partner: a bad reading has one suspect, and only has to be confirmed. */
export function concludeSolo<R extends Trial>(readings: R[]): SoloConclusion<R> {
  const bad = readings.filter(isBad);
  const symptom = confirmedSymptom(bad);
  if (symptom) return { state: 'guilty', symptom, readings };
  const good = readings.length > 2 * bad.length && !bad.some((reading) => reading.symptom === 'wrong-data');
  const state = good ? 'good' : readings.length >= MAX_READINGS ? 'unsettled' : 'doubt';
  return { state, symptom: bad[0]?.symptom ?? null, readings };
}
