import { levelOf, type PairReading } from './level.ts';
import { type Noise, surpriseAt } from './noise.ts';
import type { Pair } from './pairing.ts';
import type { Survey } from './survey.ts';
import { CONFIRMATIONS, confirmedSymptom, groupKeyOf, isBad, isGood } from './symptom.ts';

/** For one pair, of which a large run has tens of thousands. */
const FALSE_ALARM_CHANCE = 1e-8;
/** Of a pair that an earlier run found bad. */
export const GOOD_READINGS_OWED = 3;

/** Two ports that each work with another, and are not shown to work together. */
export interface Dispute<R> {
  nodes: readonly string[];
  readings: R[];
  /** `faulty`: seen too often to be a passing dip. `owed`: an earlier run found it bad, and this one has not cleared it. */
  state: 'open' | 'owed' | 'faulty';
}

/** Only running the same pair again tells a dip from a bad path. */
export function disputesIn<R extends PairReading>(
  survey: Survey<R>,
  noise: Noise,
  isFair: (reading: R) => boolean,
  owedPairs: readonly Pair[],
): Dispute<R>[] {
  const disputes = new Map<string, Dispute<R>>();
  for (const nodes of owedPairs) {
    const readings = survey.readingsOf(nodes[0]).filter((reading) => reading.nodes.includes(nodes[1]));
    const goods = readings.filter(isGood).length;
    const isCleared = goods >= GOOD_READINGS_OWED && goods > readings.filter(isBad).length;
    if (!isCleared || !levelOf(readings, survey.sigma)?.clear)
      disputes.set(groupKeyOf(nodes), { nodes, readings, state: 'owed' });
  }
  for (const readings of survey.disputed.filter((own) => own.some(isFair))) {
    const nodes = readings[0]?.nodes ?? [];
    const symptom = confirmedSymptom(readings);
    const { chance } = surpriseAt(readings.map(survey.depthOf), readings.length, noise, {
      minCount: CONFIRMATIONS.slow,
      own: readings.filter((reading, index) => index === 0 && !survey.isFar(reading)).map(survey.depthOf),
    });
    const isFaulty = symptom === 'slow' ? chance <= FALSE_ALARM_CHANCE : symptom !== null;
    const key = groupKeyOf(nodes);
    disputes.set(key, { nodes, readings, state: isFaulty ? 'faulty' : (disputes.get(key)?.state ?? 'open') });
  }
  return [...disputes.values()];
}
