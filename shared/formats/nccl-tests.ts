import { unique } from '../collections.ts';
import type { NcclTests, NcclTestsRow, NcclTestsRun } from '../facts/nccl-tests.ts';
import { ncclVersionOf } from '../nccl-version.ts';
import { sum } from '../stats.ts';
import { findCollective } from './nccl-tests-collective.ts';
import { type Copy, separateCopies } from './nccl-tests-copies.ts';
import { readSections, type Section } from './nccl-tests-sections.ts';
import { maxOf } from './scan.ts';

/** Spares a large file of another format the whole parse. */
const HINT = /#|Test |nThread|Out of bounds|Invalid number of GPUs|\d\s{1,20}(?:u?int|half|b?float|double|char|fp?8)/;

export const isNcclTests = (text: string): boolean => HINT.test(text) && readSections(text).length > 0;

export function parseNcclTests(text: string): NcclTests | null {
  const runs = separateCopies(readSections(text)).map(toRun);
  return runs.length > 0 ? { runs } : null;
}

function toRun({ section, ranAlone }: Copy): NcclTestsRun {
  const groups = Math.max(1, unique(section.ranks.map((rank) => rank.group)).length);
  const validation = /validation: (\d+)/.exec(section.settings ?? '')?.[1];
  return {
    collective: findCollective(section, section.ranks.length / groups),
    program: section.program,
    version: section.version,
    ncclVersion: section.ncclVersionCode === null ? null : ncclVersionOf(section.ncclVersionCode),
    ranks: section.ranks.length,
    groups,
    hosts: unique(section.ranks.map((rank) => rank.host)),
    gpuModels: unique(section.ranks.map((rank) => rank.model).filter(Boolean)),
    validation: validation === undefined ? null : Number(validation) > 0,
    rows: section.rows,
    outOfBounds: section.footers[0]?.outOfBounds ?? null,
    averageBusbwGBps: section.averages[0]?.busbwGBps ?? null,
    status: statusOf(section),
    errors: section.errors,
    ranAlone,
  };
}

function statusOf({ errors, footers, averages, rows }: Section): NcclTestsRun['status'] {
  const saysFailed = [...footers, ...averages].some((line) => line.failed);
  if (saysFailed || errors.length > 0 || footers[0]?.outOfBounds || wrongElements(rows)) return 'failed';
  return footers.length > 0 ? 'ok' : 'truncated';
}

const placementsOf = (rows: readonly NcclTestsRow[]) => rows.flatMap((row) => [row.outOfPlace, row.inPlace]);

/** Over all rows and both placements. Null when none was counted. */
export function wrongElements(rows: readonly NcclTestsRow[]): number | null {
  const counts = placementsOf(rows).flatMap((placement) => placement.wrong ?? []);
  return counts.length > 0 ? sum(counts) : null;
}

export function summariseNcclTests({ runs }: NcclTests) {
  return {
    runs: runs.map((run) => ({
      collective: run.collective,
      ranks: run.ranks,
      hosts: run.hosts.length,
      gpuModel: run.gpuModels.join(', ') || null,
      rows: run.rows.length,
      maxSizeBytes: maxOf(run.rows.map((row) => row.sizeBytes)),
      peakBusbwGBps: maxOf(placementsOf(run.rows).map((placement) => placement.busbwGBps)),
      avgBusbwGBps: run.averageBusbwGBps,
      wrong: wrongElements(run.rows),
      outOfBounds: run.outOfBounds,
      ranAlone: run.ranAlone,
      status: run.status,
    })),
  };
}
