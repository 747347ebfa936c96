import { SYMPTOMS, type Symptom } from '../model/reading.ts';

/** How often a symptom must be seen before it fails anyone. Passing dips are common; wrong data never is. */
export const CONFIRMATIONS: Record<Symptom, number> = { 'wrong-data': 2, error: 3, hang: 3, slow: 4 };

/** One finished benchmark. Interrupted ones never get here, since they blame nobody. */
export interface Trial {
  id: string;
  nodes: readonly string[];
  /** Null when all was well. */
  symptom: Symptom | null;
  /** Whether these nodes ran nothing else at the time. */
  alone: boolean;
}

export const isGood = (reading: Trial): boolean => reading.symptom === null;
export const isBad = (reading: Trial): boolean => reading.symptom !== null;
/** It ran to the end with the right data, however slowly. */
export const isWhole = ({ symptom }: Trial): boolean => symptom === null || symptom === 'slow';

/** The gravest symptom that these readings confirm. Mixed symptoms add up, so that a varied fault cannot hide. */
export function confirmedSymptom(readings: readonly Trial[]): Symptom | null {
  let seen = 0;
  for (const symptom of SYMPTOMS) {
    const count = readings.filter((reading) => reading.symptom === symptom).length;
    seen += count;
    if (count > 0 && seen >= CONFIRMATIONS[symptom]) return symptom;
  }
  return null;
}

export const partnerIn = (reading: Trial, node: string): string =>
  reading.nodes.find((other) => other !== node) ?? node;

/** The same for the same nodes, in any order. */
export const groupKeyOf = (nodes: readonly string[]): string => [...nodes].sort().join();
