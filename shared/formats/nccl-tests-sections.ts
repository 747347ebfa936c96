import type { NcclTestsRow } from '../facts/nccl-tests.ts';
import { type Columns, createRowReader, readColumns } from './nccl-tests-rows.ts';
import { addMessage, linesOf, toNumber, wordsOf } from './scan.ts';

export interface Rank {
  rank: number;
  group: number;
  pid: number | null;
  host: string;
  busId: string;
  model: string;
}

/** A typed or traced command. The sections that follow it share the one object. */
export interface Command {
  text: string;
}

interface Banner {
  program: string | null;
  version: string | null;
  ncclVersionCode: number | null;
}

/** The lines from one header to the next: one run, unless several copies wrote at once. */
export interface Section extends Banner {
  command: Command | null;
  settings: string | null;
  ranks: Rank[];
  columns: Columns | null;
  rows: NcclTestsRow[];
  footers: { outOfBounds: number; failed: boolean }[];
  averages: { busbwGBps: number | null; failed: boolean }[];
  errors: string[];
}

const SETTINGS = /(?:^|#\s*)nThread \d+ nGpus \d+ /;
const RANK =
  /#\s+Rank\s+(\d{1,7})\s+(?:Group\s+(\d{1,7})\s+)?(?:Pid\s+(\d{1,10})\s+)?on\s+(\S+)\s+device\s+\d+\s+\[([^\]]{1,20})\](.*)/;
const FOOTER = /Out of bounds values\s*:\s*(\d{1,15})\s+(OK|FAILED)/;
const AVERAGE = /Avg bus bandwidth\s*:\s*(\S+)(\s+FAILED)?/;
const FAILURE = /\bTest (?:NCCL failure|CUDA failure|failure|timeout \(\d+s\)) \S+:\d|^\s*Invalid number of GPUs: \d/;
/** Other programs' news of a run's death. After the footer it is about something else. */
const CRASH =
  /^\s*# error: |(?:mpirun|mpiexec|prterun) (?:detected|noticed) that|srun: error: \S+ tasks? [\d,-]+: |Segmentation fault|BAD TERMINATION/;
const COMMAND = /^(?:[$+#]{1,4} |\s*(?:mpirun|mpiexec|srun|\.{0,2}\/)).*\w_perf/;

const noBanner = (): Banner => ({ program: null, version: null, ncclVersionCode: null });

export function readSections(text: string): Section[] {
  const sections: Section[] = [];
  const hosts = new Set<string>();
  const readRow = createRowReader(hosts);
  let banner = noBanner();
  let command: Command | null = null;
  /** Headers still without a footer. While there is one, lines after a footer may be another copy's. */
  let unfinished = 0;

  function start(): Section {
    const lists = { ranks: [], rows: [], footers: [], averages: [], errors: [] };
    const section = { ...banner, ...lists, command, settings: null, columns: null };
    sections.push(section);
    banner = noBanner();
    return section;
  }
  function current(): Section {
    const last = sections.at(-1);
    return last && last.command === command ? last : start();
  }
  const open = () => (current().footers.length > 0 && unfinished === 0 ? start() : current());

  for (const line of linesOf(text)) {
    const row = readRow(line, sections.at(-1)?.columns ?? null);
    const columns = readColumns(line);
    const rank = readRank(line);
    const footer = FOOTER.exec(line);
    const average = AVERAGE.exec(line);
    if (row) {
      open().rows.push(row);
    } else if (columns) {
      open().columns = columns;
    } else if (rank) {
      open().ranks.push(rank);
      hosts.add(rank.host);
    } else if (SETTINGS.test(line)) {
      // Another rank can fail before the first has printed its header.
      const last = sections.at(-1);
      const early = last?.command === command && isOnlyErrors(last) ? sections.pop()?.errors : undefined;
      Object.assign(start(), { settings: wordsOf(line).join(' '), errors: early ?? [] });
      unfinished++;
    } else if (footer) {
      open().footers.push({ outOfBounds: Number(footer[1]), failed: footer[2] === 'FAILED' });
      unfinished = Math.max(0, unfinished - 1);
    } else if (average) {
      sections.at(-1)?.averages.push({ busbwGBps: toNumber(average[1]), failed: average[2] !== undefined });
    } else if (FAILURE.test(line)) {
      addMessage(current().errors, line);
    } else if (CRASH.test(line)) {
      const last = sections.at(-1);
      if (last?.command === command && last.footers.length === 0) addMessage(last.errors, line);
    } else if (/# (?:nccl-tests version|Collective test) /.test(line)) {
      banner = { ...banner, ...readBanner(line) };
    } else if (COMMAND.test(line)) {
      command = { text: line };
      unfinished = 0;
    }
  }
  if (banner.program !== null || banner.version !== null) start();
  return sections;
}

const isOnlyErrors = (section: Section) =>
  section.settings === null && section.ranks.length + section.rows.length + section.footers.length === 0;

function readBanner(line: string): Partial<Banner> {
  const program = /test starting: (\S+)/.exec(line)?.[1];
  if (program) return { program };
  const version = /version (\S+)/.exec(line)?.[1];
  return version ? { version, ncclVersionCode: toNumber(/nccl-library=(\d{4,6})\b/.exec(line)?.[1]) } : {};
}

function readRank(line: string): Rank | null {
  const [, rank, group = '0', pid, host, busId = '', model = ''] = RANK.exec(line) ?? [];
  if (host === undefined) return null;
  return { rank: Number(rank), group: Number(group), pid: toNumber(pid), host, busId, model: wordsOf(model).join(' ') };
}
