import { groupBy, unique } from '../../../shared/collections.ts';
import type { Symptom } from '../model/reading.ts';
import { type Lead, leaveOut, trySuspect } from './leave-out.ts';
import { confirmedSymptom, groupKeyOf, isBad, isGood, partnerIn, type Trial } from './symptom.ts';

/** Bad runs of the whole group that show it is no passing dip. */
const WHOLE_GROUP_TRIES = 3;

export interface Narrowing<R> {
  /** Disjoint groups to run next. Empty once there is nothing more to learn. */
  next: string[][];
  guilty: Map<string, { symptom: Symptom; readings: R[] }>;
  /** The nodes left after taking out the guilty, and their runs together. */
  group: string[];
  readings: R[];
  passed: boolean;
}

/** Runs all nodes together; if that goes wrong, halves the group until the cause is found, then runs the rest again. A suspect that the ranks point to is tried first. */
export function narrow<R extends Trial>(
  nodes: readonly string[],
  all: readonly R[],
  suspectIn: (reading: R) => string | undefined = () => undefined,
): Narrowing<R> {
  const byGroup = groupBy(all, (reading) => groupKeyOf(reading.nodes));
  const readingsOf = (group: readonly string[]) => byGroup.get(groupKeyOf(group)) ?? [];
  const guilty: Narrowing<R>['guilty'] = new Map();

  for (;;) {
    const group = nodes.filter((node) => !guilty.has(node));
    const readings = readingsOf(group);
    // Wrong data is never forgiven, in however small a group it was seen.
    const tainted = all.filter((each) => each.symptom === 'wrong-data' && !each.nodes.some((node) => guilty.has(node)));
    const result = (next: string[][], passed = false) => ({
      next,
      guilty,
      group,
      readings: unique([...readings, ...tainted]),
      passed: passed && tainted.length === 0,
    });
    if (group.length < 2) return result([]);

    const bad = readings.filter(isBad);
    const goods = readings.length - bad.length;
    if (bad.every(({ symptom }) => symptom === 'slow') && bad.length < WHOLE_GROUP_TRIES) {
      return goods > 0 ? result([], true) : result([group]);
    }

    const follow = (lead: Lead<R>) => {
      if (lead && 'node' in lead) guilty.set(lead.node, lead);
      return lead;
    };
    const suspect =
      group.length > 2 && goods === 0 && tainted.length === 0
        ? bad.map(suspectIn).find((node) => node && group.includes(node))
        : undefined;
    const hinted = follow(suspect ? trySuspect(group, suspect, readingsOf) : null);
    if (hinted && 'next' in hinted) return result([hinted.next]);
    if (hinted) continue;

    const found = search(group, readingsOf);
    for (const [node, guilt] of found.guilty) guilty.set(node, guilt);
    if (found.next.length > 0) return result(disjoint(found.next));
    if (found.guilty.size > 0) continue;

    // No pair shows it, so it needs many nodes at once.
    const lasting = bad.length >= WHOLE_GROUP_TRIES && goods === 0 && group.length > 3;
    const lead = follow(lasting && !found.pairFails ? leaveOut(group, readingsOf) : null);
    if (lead && 'next' in lead) return result([lead.next]);
    if (lead) continue;
    if (bad.length >= WHOLE_GROUP_TRIES || tainted.length > 0) return result([]);
    return goods > bad.length ? result([], true) : result([group]);
  }
}

function search<R extends Trial>(whole: string[], readingsOf: (group: readonly string[]) => R[]) {
  const next: string[][] = [];
  const suspects = new Set<string>();
  const shownGood = new Set<string>();

  function descend(group: string[]): void {
    if (group.length <= 2) return void group.map((node) => suspects.add(node));
    for (const parts of splitsOf(group)) {
      const untried = parts.filter((part) => readingsOf(part).length === 0);
      if (untried.length > 0) return void next.push(...untried);
      const failing = parts.filter((part) => readingsOf(part).slice(0, 1).some(isBad));
      for (const part of parts) if (!failing.includes(part)) for (const node of part) shownGood.add(node);
      for (const part of failing) descend(part);
      if (failing.length > 0) return;
    }
  }
  descend(whole);

  const guilty: Narrowing<R>['guilty'] = new Map();
  if (next.length > 0) return { next, guilty, pairFails: suspects.size > 0 };
  const positions = new Map(whole.map((node, position) => [node, position]));
  for (const node of [...suspects].filter((suspect) => !shownGood.has(suspect))) {
    // The nearest in name first: a distant partner would also put the spine on trial.
    const gap = (other: string) => Math.abs((positions.get(other) ?? 0) - (positions.get(node) ?? 0));
    const partners = [...shownGood].sort((a, b) => gap(a) - gap(b));
    const readings = partners.flatMap((partner) => readingsOf([node, partner]));
    if (partners.length === 0 || readings.some(isGood)) continue;
    const symptom = confirmedSymptom(readings);
    const met = unique(readings.map((reading) => partnerIn(reading, node)));
    if (symptom && met.length >= 2) guilty.set(node, { symptom, readings });
    else next.push([node, partners.find((partner) => !met.includes(partner)) ?? partners[0] ?? '']);
  }
  return { next, guilty, pairFails: suspects.size > 0 };
}

/** Halves; and, for when both of those pass, halves that mix them. Three nodes split into their three pairs. */
function splitsOf(group: string[]): string[][][] {
  if (group.length === 3) return [group.map((left) => group.filter((node) => node !== left))];
  const half = group.length >> 1;
  return [[group.slice(0, half), group.slice(half)], [0, 1].map((parity) => group.filter((_, i) => i % 2 === parity))];
}

function disjoint(groups: string[][]): string[][] {
  const taken = new Set<string>();
  return groups.filter((group) => {
    if (group.some((node) => taken.has(node))) return false;
    for (const node of group) taken.add(node);
    return true;
  });
}
