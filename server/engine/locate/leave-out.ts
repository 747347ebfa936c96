import { range } from '../../../shared/collections.ts';
import type { Symptom } from '../model/reading.ts';
import { confirmedSymptom, isBad, isGood, type Trial } from './symptom.ts';

/** Finer splits of the group, for a fault that also needs most of the nodes to be there. */
const SPLITS = [4, 8, 16];

type ReadingsOf<R> = (group: readonly string[]) => R[];

/** A group to run next, the node at fault, or null where this way leads nowhere. */
export type Lead<R> = { next: string[] } | { node: string; symptom: Symptom; readings: R[] } | null;

const without = (whole: readonly string[], left: readonly string[]) => {
  const out = new Set(left);
  return whole.filter((node) => !out.has(node));
};

const chunksOf = (nodes: readonly string[], count: number) =>
  range(count)
    .map((index) =>
      nodes.slice(Math.floor((index * nodes.length) / count), Math.floor(((index + 1) * nodes.length) / count)),
    )
    .filter((chunk) => chunk.length > 0);

/**
 * A node is at fault if the group works without it, and fails without either of its neighbours instead. Those runs
 * rule out the size of the group, and the path between neighbours in a ring.
 */
export function trySuspect<R extends Trial>(
  whole: readonly string[],
  node: string,
  readingsOf: ReadingsOf<R>,
): Lead<R> {
  const rest = without(whole, [node]);
  const [cleared] = readingsOf(rest);
  if (!cleared) return { next: rest };
  if (isBad(cleared)) return null;

  const at = whole.indexOf(node);
  const controls = [at - 1, at + 1 - whole.length].map((position) => without(whole, [whole.at(position) ?? '']));
  const untried = controls.find((group) => readingsOf(group).length === 0);
  const readings = [whole, ...controls].flatMap(readingsOf);
  if (readings.some(isGood)) return null;
  if (untried) return { next: untried };
  const symptom = confirmedSymptom(readings);
  return symptom ? { node, symptom, readings: [...readings, cleared] } : { next: [...whole] };
}

/** For a fault that no half of the group shows: finds the few nodes without which it works, then halves those. */
export function leaveOut<R extends Trial>(whole: readonly string[], readingsOf: ReadingsOf<R>): Lead<R> {
  const runWithout = (chunk: readonly string[]) => readingsOf(without(whole, chunk))[0];
  for (const count of SPLITS) {
    const chunks = chunksOf(whole, count);
    const helping: string[][] = [];
    for (const chunk of chunks) {
      const reading = runWithout(chunk);
      if (!reading) return { next: without(whole, chunk) };
      if (isGood(reading) && helping.push(chunk) > 1) break;
    }
    if (helping.length > 1) continue;

    let [suspects] = helping;
    while (suspects && suspects.length > 1) {
      const [first = [], second] = chunksOf(suspects, 2);
      const reading = runWithout(first);
      if (!reading) return { next: without(whole, first) };
      suspects = isGood(reading) ? first : second;
    }
    return suspects?.[0] ? trySuspect(whole, suspects[0], readingsOf) : null;
  }
  return null;
}
