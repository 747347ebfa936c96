import { append } from '../../../shared/collections.ts';
import type { Symptom } from '../model/reading.ts';
import { confirmedSymptom, isBad, isGood, type Trial } from './symptom.ts';

/** For groups that change from round to round: a node is guilty when it is the only one that its confirmed bad groups share. */
export function guiltyInGroups<R extends Trial>(
  readings: readonly R[],
): Map<string, { symptom: Symptom; readings: R[] }> {
  const byNode = new Map<string, R[]>();
  for (const reading of readings.filter(isBad)) for (const node of reading.nodes) append(byNode, node, reading);
  const working = new Set(readings.filter(isGood).flatMap(({ nodes }) => nodes));

  const guilty = new Map<string, { symptom: Symptom; readings: R[] }>();
  for (const [node, bad] of [...byNode].sort(([, a], [, b]) => b.length - a.length)) {
    const others = (reading: R) => reading.nodes.filter((other) => other !== node);
    // With partners that have never worked either, the cause may be what they all share.
    const charges = bad.filter((reading) => others(reading).every((other) => working.has(other) && !guilty.has(other)));
    const symptom = confirmedSymptom(charges);
    const shared =
      charges[0] && others(charges[0]).some((other) => charges.every(({ nodes }) => nodes.includes(other)));
    const isOwn = symptom === 'wrong-data' || working.size > 0;
    if (symptom && !shared && isOwn) guilty.set(node, { symptom, readings: charges });
  }
  return guilty;
}
