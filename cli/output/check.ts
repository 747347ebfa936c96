import { CATALOGUE } from '../../server/engine/catalogue.ts';
import { describeCause } from '../../server/engine/model/cause.ts';
import type { Outcome } from '../../server/engine/model/outcome.ts';
import { WORST_FIRST } from '../../server/engine/model/outcome.ts';
import type { SizeRow } from '../../server/engine/model/reading.ts';
import { type Attempt, isBenchAttempt } from '../../server/engine/model/run.ts';
import { groupBy, groupsOf, unique } from '../../shared/collections.ts';
import { oneLine } from '../../shared/text.ts';
import { formatSize } from '../../shared/units.ts';
import type { NodeVerdict } from '../../shared/verdict.ts';
import { paint, rangeLines, table } from './text.ts';
import { findingLines, inferredLines } from './verdicts.ts';

export function checkLines(node: NodeVerdict, outcomes: readonly Outcome[], attempts: readonly Attempt[]): string[] {
  const scope = node.status === 'pass' ? 'fit on its own; its network was not tested' : (node.reason ?? '');
  return [
    ...(node.profile ? [...table([['CHECK', 'RESULT', ''], ...checkRows(outcomes)]), ''] : []),
    ...figureLines(attempts),
    ...inferredLines([node]),
    ...node.findings.flatMap((finding) => [...findingLines(finding), '']),
    `${node.name}: ${paint(node.status)}${node.profile ? ` under ${node.profile}` : ''}: ${scope}`,
  ];
}

function checkRows(outcomes: readonly Outcome[]): string[][] {
  return [...groupBy(outcomes, ({ check }) => check)].map(([check, parts]) => {
    const worst = WORST_FIRST.find((result) => parts.some((part) => part.result === result)) ?? '';
    const notes = unique(
      parts.flatMap(({ findings, cause }) => (cause ? describeCause(cause) : findings.map(({ code }) => code))),
    );
    const untested = worst === 'error' && parts.every(({ findings }) => findings.length === 0);
    return [check, untested ? '-' : worst, oneLine(notes.join('; '), 90)];
  });
}

/** Each benchmark's last attempt: its figures across the node's parts, or its collectives. */
function figureLines(attempts: readonly Attempt[]): string[] {
  const shown = CATALOGUE.benchmarks.flatMap(({ id, task, chart }) => {
    const own = attempts
      .filter(isBenchAttempt)
      .filter((attempt) => attempt.task.check === id)
      .flatMap(task.measure);
    return chart
      ? [...new Map(own.map((each) => [each.key, each])).values()].map((last) => ({ ...last, title: chart.title }))
      : [];
  });
  return groupsOf(shown, ({ title }) => title).flatMap((own) =>
    own[0].sizes
      ? collectiveLines(own[0].sizes)
      : rangeLines(
          own[0].title.toUpperCase(),
          own.flatMap(({ values }) => values),
        ),
  );
}

/** At the largest size of each. One rank has no bus bandwidth. */
function collectiveLines(sizes: readonly SizeRow[]): string[] {
  const rows = [...new Map(sizes.map((row) => [row.collective, row])).values()].map(
    ({ collective, sizeBytes, timeUs, p99Us, algbwGBps, busbwGBps }) => [
      collective,
      formatSize(sizeBytes),
      ...[timeUs, p99Us, algbwGBps].map((value) => (Number.isNaN(value) ? '-' : value.toFixed(1))),
      busbwGBps > 0 ? busbwGBps.toFixed(1) : 'skip',
    ],
  );
  return rows.length > 0
    ? [...table([['COLLECTIVE', 'SIZE', 'TIME us', 'P99 us', 'ALGBW GB/s', 'BUSBW GB/s'], ...rows]), '']
    : [];
}
