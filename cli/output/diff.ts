import { groupBy } from '../../shared/collections.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import type { RunDiff } from '../../shared/reports.ts';
import { table } from './text.ts';

const MAX_ROWS = 40;

const indented = (rows: string[][]) => [
  ...table(rows.slice(0, MAX_ROWS)).map((line) => `  ${line}`),
  ...(rows.length > MAX_ROWS ? [`  and ${rows.length - MAX_ROWS} more; --json has them all`] : []),
];

const section = (title: string, lines: string[]) => (lines.length > 0 ? ['', title, ...lines] : []);

export const statusChangeLines = (changes: RunDiff['statuses']): string[] =>
  indented(
    [...groupBy(changes, ({ before, after }) => `${before} -> ${after}`)].map(([change, group]) => [
      compressHostlist(group.map(({ node }) => node)),
      change,
    ]),
  );

const findingRows = (items: RunDiff['newFindings']) =>
  indented(items.map(({ node, finding }) => [node ?? 'fabric', finding.severity, finding.code, finding.message]));

const changeOf = ({ before, after }: { before: string | null; after: string | null }) =>
  `${before || 'none'} -> ${after || 'none'}`;

const driftCells = ({ measure, before, after, unit, percent }: RunDiff['medians'][number]) => [
  measure,
  `${Number(before.toPrecision(4))} -> ${Number(after.toPrecision(4))} ${unit}`,
  `${percent > 0 ? '+' : ''}${percent}%`,
];

export function diffLines(diff: RunDiff): string[] {
  const { thresholdPercent, drifts, medians } = diff;
  // That nothing has changed would be said on no evidence.
  if (diff.before === diff.after)
    return [`Both are run ${diff.before}, so nothing was compared. Run the nodes again first.`];
  const changes = [
    ...section('Verdicts', statusChangeLines(diff.statuses)),
    ...section('New findings', findingRows(diff.newFindings)),
    ...section('Findings that have gone', findingRows(diff.clearedFindings)),
    ...section(
      'Parts and versions',
      indented(diff.inventory.map((change) => [change.hostlist, change.what, changeOf(change)])),
    ),
    ...section('The profile', indented(diff.limits.map((change) => [change.what, changeOf(change)]))),
    ...section(
      `Figures that moved by ${thresholdPercent}% or more`,
      indented(drifts.map((drift) => [drift.node, drift.part, ...driftCells(drift), drift.worse ? 'worse' : 'better'])),
    ),
  ];
  const alone = [[diff.before, diff.onlyBefore] as const, [diff.after, diff.onlyAfter] as const].filter(
    ([, nodes]) => nodes.length > 0,
  );
  const compared = medians.length > 0 ? `no figure moved by ${thresholdPercent}%` : 'the runs have no figure in common';
  return [
    `From run ${diff.before} to run ${diff.after}${diff.simulated ? ' (simulated)' : ''}.`,
    ...alone.map(([run, nodes]) => `Only in ${run}, and not compared: ${compressHostlist(nodes)}`),
    ...(changes.length > 0 ? changes : ['', `No verdict, finding, part or version changed, and ${compared}.`]),
    ...section(
      'Medians that moved by 1% or more',
      indented(medians.filter(({ percent }) => Math.abs(percent) >= 1).map(driftCells)),
    ),
  ];
}
