import type { PerftestRun } from '../facts/perftest.ts';
import { MiB } from '../units.ts';
import { toInteger, toNumber } from './scan.ts';

export interface Table {
  names: string[];
  unit: string;
}

const COLUMN = /#bytes|#iterations|(BW \w+|MsgRate|t_\w+|[\d.]{2,4}%? percentile) ?\[([^\]]{1,10})\]|tps average/g;

/** perftest's MB is 2^20 bytes, whichever way it is spelt. */
const GBPS_PER_UNIT = new Map([
  ['Gb/sec', 1],
  ['MB/sec', (MiB * 8) / 1e9],
  ['MiB/sec', (MiB * 8) / 1e9],
]);

/** Enough to know that the cell which matters was not cut short. */
const MIN_CELLS = 6;

export function readTableHeader(line: string): Table | null {
  if (!line.startsWith('#bytes #iterations')) return null;
  const columns = [...line.matchAll(COLUMN)];
  const unit = columns[2]?.[2];
  return unit === undefined ? null : { names: columns.map((column) => column[1] ?? column[0]), unit };
}

/** Adds the line to the run, if it is a row of the table. */
export function addRow(run: PerftestRun, { names, unit }: Table, line: string): void {
  const words = line.split(' ');
  const [sizeBytes = null, iterations = null] = words.slice(0, 2).map(toInteger);
  const cells = words.slice(0, names.length).map(toNumber);
  if (sizeBytes === null || iterations === null || cells.length < Math.min(names.length, MIN_CELLS)) return;
  const cell = (name: string) => cells[names.indexOf(name)] ?? null;
  const factor = GBPS_PER_UNIT.get(unit);
  const average = cell('BW average');
  const peak = cell('BW peak');
  if (factor !== undefined && average !== null) {
    run.bandwidth.push({
      sizeBytes,
      iterations,
      peakGbps: peak ? peak * factor : null,
      averageGbps: average * factor,
      messageRateMpps: cell('MsgRate'),
    });
  } else if (factor === undefined && (cell('t_typical') ?? cell('t_avg')) !== null) {
    // With -C the times are in CPU cycles.
    const us = (name: string) => (unit === 'usec' ? cell(name) : null);
    run.latency.push({
      sizeBytes,
      iterations,
      minUs: us('t_min'),
      maxUs: us('t_max'),
      typicalUs: us('t_typical'),
      averageUs: us('t_avg'),
      p99Us: us('99% percentile'),
      p999Us: us('99.9% percentile'),
    });
  }
}
