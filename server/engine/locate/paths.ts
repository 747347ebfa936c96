import { groupsOf } from '../../../shared/collections.ts';
import { confirmedSymptom, groupKeyOf, isGood, type Trial } from './symptom.ts';

/** Two ports that each work with another, and have never worked together. */
export interface Dispute<R> {
  nodes: readonly string[];
  readings: R[];
  /** Seen often enough to be no passing dip, so the path between them is at fault. */
  confirmed: boolean;
}

/** Only running the same pair again tells a dip from a bad path. `readings` are between ports that work. */
export function disputesIn<R extends Trial>(readings: readonly R[], lowNeeded: number): Dispute<R>[] {
  return groupsOf(readings, ({ nodes }) => groupKeyOf(nodes))
    .filter((own) => !own.some((reading) => isGood(reading) || reading.symptom === 'wrong-data'))
    .map((own) => ({
      nodes: own[0]?.nodes ?? [],
      readings: own,
      confirmed: confirmedSymptom(own) === 'slow' ? own.length >= lowNeeded : confirmedSymptom(own) !== null,
    }));
}

/** The working ports next to this one in name, of which at least one most likely shares its leaf. */
export function neighboursOf(node: string, nodes: readonly string[], trusted: ReadonlySet<string>): string[] {
  const position = nodes.indexOf(node);
  const before = nodes.findLast((other, index) => index < position && trusted.has(other));
  const after = nodes.find((other, index) => index > position && trusted.has(other));
  return [before, after].filter((other) => other !== undefined);
}
