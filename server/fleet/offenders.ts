import type { z } from 'zod';
import { groupBy, unique } from '../../shared/collections.ts';
import type { historySchema } from '../../shared/history.ts';
import type { FaultRow } from '../store/records.ts';

/** A part is followed by its serial, so one that is moved to another node keeps its record. */
export function offendersIn(faults: readonly FaultRow[]): z.infer<typeof historySchema> {
  const summed = (own: FaultRow[]) => ({
    failures: unique(own.map(({ atMs }) => atMs)).length,
    codes: unique(own.map(({ code }) => code)),
    lastAt: new Date(own.at(-1)?.atMs ?? 0).toISOString(),
  });
  const worstFirst = (a: { failures: number }, b: { failures: number }) => b.failures - a.failures;
  const bySerial = groupBy(
    faults.filter(({ serial }) => serial),
    ({ serial }) => serial,
  );
  return {
    nodes: [...groupBy(faults, ({ node }) => node)].map(([name, own]) => ({ name, ...summed(own) })).sort(worstFirst),
    parts: [...bySerial]
      .map(([serial, own]) => ({ serial, nodes: unique(own.map(({ node }) => node)), ...summed(own) }))
      .sort(worstFirst),
  };
}
