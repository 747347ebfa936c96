import { CATALOGUE } from '../../server/engine/catalogue.ts';
import { describeCause } from '../../server/engine/model/cause.ts';
import { type Attempt, isBenchAttempt } from '../../server/engine/model/run.ts';
import type { Outcome } from '../../server/engine/verdict/record.ts';
import { groupBy, unique } from '../../shared/collections.ts';
import { oneLine } from '../../shared/text.ts';
import { formatSize } from '../../shared/units.ts';
import type { NodeVerdict } from '../../shared/verdict.ts';
import { paint, rangeLines, table } from './text.ts';
import { findingLines } from './verdicts.ts';

const WORST_FIRST = ['fail', 'error', 'warn', 'pass', 'skip'];

export function checkLines(node: NodeVerdict, outcomes: readonly Outcome[], attempts: readonly Attempt[]): string[] {
  const scope = node.status === 'pass' ? 'fit on its own; its network was not tested' : (node.reason ?? '');
  return [
    ...(node.profile ? [...table([['CHECK', 'RESULT', ''], ...checkRows(outcomes)]), ''] : []),
    ...gpuLines(attempts),
    ...figureLines(attempts),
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

/** The largest size of each collective, from the last attempt. */
function figureLines(attempts: readonly Attempt[]): string[] {
  const last = accountsOf(attempts).findLast(({ attempt }) => attempt.stage === 'node');
  const largest = new Map((last?.sizes ?? []).map((figure) => [figure.collective, figure]));
  if (largest.size === 0) return [];
  const rows = [...largest.values()].map(({ collective, sizeBytes, timeUs, p99Us, algbwGBps, busbwGBps }) => [
    collective,
    formatSize(sizeBytes),
    ...[timeUs, p99Us, algbwGBps, busbwGBps].map((value) => (Number.isNaN(value) ? '-' : value.toFixed(1))),
  ]);
  return [...table([['COLLECTIVE', 'SIZE', 'TIME us', 'P99 us', 'ALGBW GB/s', 'BUSBW GB/s'], ...rows]), ''];
}

/** Each figure across the GPUs, from the last attempt at each test. */
function gpuLines(attempts: readonly Attempt[]): string[] {
  const lasts = new Map(
    attempts.filter(({ stage }) => stage === 'gpu').map((attempt) => [attempt.task.check, attempt]),
  );
  return rangeLines(
    'EACH GPU',
    accountsOf([...lasts.values()]).flatMap(({ values }) => values),
  );
}

const accountsOf = (attempts: readonly Attempt[]) =>
  attempts.filter(isBenchAttempt).flatMap((attempt) => CATALOGUE.kindOf(attempt.task).measure(attempt));
