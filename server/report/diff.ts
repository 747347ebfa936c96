import { groupsOf, unique } from '../../shared/collections.ts';
import { leavesOf } from '../../shared/formats/json.ts';
import { compressHostlist, expandHostlist } from '../../shared/hostlist.ts';
import type { RunDiff } from '../../shared/reports.ts';
import { median, roundTo } from '../../shared/stats.ts';
import { type RepairItem, type Report, samplesOf } from './model.ts';
import { findingsIn } from './sections.ts';

/** What changed from one run to another, on the nodes that were in both. */
export function diffOf(before: Report, after: Report, thresholdPercent: number): RunDiff {
  const [was, is] = [before, after].map(({ nodes }) => new Map(nodes.map((node) => [node.name, node])));
  const inBoth = (node: string) => was?.has(node) === true && is?.has(node) === true;
  const namesOnlyIn = ({ nodes }: Report) => nodes.map(({ name }) => name).filter((name) => !inBoth(name));
  return {
    before: before.id,
    after: after.id,
    simulated: after.simulated,
    thresholdPercent,
    onlyBefore: namesOnlyIn(before),
    onlyAfter: namesOnlyIn(after),
    statuses: after.nodes.flatMap(({ name: node, status }) => {
      const former = was?.get(node)?.status;
      return former && former !== status ? [{ node, before: former, after: status }] : [];
    }),
    newFindings: findingsOnlyIn(after, before, inBoth),
    clearedFindings: findingsOnlyIn(before, after, inBoth),
    inventory: inventoryChanges(before, after),
    limits: limitChanges(before, after, inBoth),
    ...figureChanges(before, after, thresholdPercent),
  };
}

function findingsOnlyIn(report: Report, other: Report, inBoth: (node: string) => boolean): RunDiff['newFindings'] {
  const keyOf = ({ node, code, severity, part, rail, leaf }: RepairItem) =>
    [node, code, severity, part, rail, leaf].join('\n');
  const others = new Set(findingsIn(other).map(keyOf));
  return findingsIn(report)
    .filter(
      (item) =>
        !others.has(keyOf(item)) && (item.node === null ? (item.nodes?.some(inBoth) ?? true) : inBoth(item.node)),
    )
    .map(({ node, ...finding }) => ({ node, finding }));
}

function inventoryChanges(before: Report, after: Report): RunDiff['inventory'] {
  // A node that could not be probed has not lost its parts.
  const read = ({ inventory }: Report) =>
    inventory
      .filter(({ parts, versions }) => parts.length + Object.keys(versions).length > 0)
      .map(({ node, versions, parts, cpu }) => {
        const items = parts.map(
          ({ kind, slot, serial, model }) => [[kind, slot].join(' ').trim(), serial ?? model ?? 'present'] as const,
        );
        return [
          node,
          new Map([...Object.entries(versions), ...(cpu ? [['cpu', cpu] as const] : []), ...items]),
        ] as const;
      });
  const former = new Map(read(before));
  const changes = read(after).flatMap(([node, now]) =>
    changesIn(former.get(node) ?? now, now).map((change) => ({ node, change })),
  );
  return groupsOf(changes, ({ change }) => JSON.stringify(change)).map((group) => ({
    hostlist: compressHostlist(group.map(({ node }) => node)),
    ...group[0].change,
  }));
}

function limitChanges(before: Report, after: Report, inBoth: (node: string) => boolean): RunDiff['limits'] {
  const keysOf = ({
    sources: _sources,
    description: _description,
    removed: _removed,
    ...profile
  }: Record<string, unknown>) => new Map(leavesOf(profile));
  const changes = before.profiles.flatMap((former) => {
    const nodes = new Set(expandHostlist(former.hostlist).filter(inBoth));
    const later = after.profiles.filter(({ hostlist }) => expandHostlist(hostlist).some((node) => nodes.has(node)));
    return later.flatMap(({ profile }) => changesIn(keysOf(former.profile), keysOf(profile)));
  });
  return groupsOf(changes, (change) => JSON.stringify(change)).map(([first]) => first);
}

function figureChanges(before: Report, after: Report, thresholdPercent: number): Pick<RunDiff, 'medians' | 'drifts'> {
  const changes: Pick<RunDiff, 'medians' | 'drifts'> = { medians: [], drifts: [] };
  for (const measure of after.measures) {
    const { id, title, unit, lowerIsBetter } = measure;
    // The title holds the size, and figures at different sizes do not compare.
    const alike = before.measures.filter((each) => each.id === id && each.title === title);
    const former = new Map(alike.flatMap(samplesOf).map(({ node, part, value }) => [`${node} ${part}`, value]));
    const drift = (from: number, to: number) => ({
      measure: title,
      unit,
      before: from,
      after: to,
      percent: roundTo((100 * (to - from)) / from, 1),
      worse: lowerIsBetter ? to > from : to < from,
    });
    const paired = samplesOf(measure).flatMap(({ node, part, value }) => {
      const from = former.get(`${node} ${part}`);
      return from ? [{ node, part, ...drift(from, value) }] : [];
    });
    if (paired.length === 0) continue;
    changes.medians.push(drift(median(paired.map((each) => each.before)), median(paired.map((each) => each.after))));
    changes.drifts = changes.drifts.concat(paired.filter(({ percent }) => Math.abs(percent) >= thresholdPercent));
  }
  changes.drifts.sort((a, b) => Number(b.worse) - Number(a.worse) || Math.abs(b.percent) - Math.abs(a.percent));
  return changes;
}

export function changesIn(before: ReadonlyMap<string, string>, after: ReadonlyMap<string, string>): RunDiff['limits'] {
  return unique([...before.keys(), ...after.keys()])
    .filter((what) => before.get(what) !== after.get(what))
    .map((what) => ({ what, before: before.get(what) ?? null, after: after.get(what) ?? null }));
}
