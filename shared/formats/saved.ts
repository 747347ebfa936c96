import { isPresent } from '../collections.ts';
import type { Facts } from '../facts/index.ts';
import type { NcclLog } from '../facts/nccl.ts';
import { sum } from '../stats.ts';
import { oneLine } from '../text.ts';
import { formatSize, MiB } from '../units.ts';
import { cleanBySource, plainLinesOf } from './clean.ts';
import { createJobLogReader, mayTellOfJob } from './job-log.ts';
import { type JobEvidence, joinEvidence } from './job-suspects.ts';
import { createNcclLogReader, ncclLevelOf } from './nccl-log.ts';
import { SAVED_TOOLS, type SavedTool, TOOL_SIGN } from './saved-formats.ts';
import { cachedByShape, linesOf } from './scan.ts';

/** What one host printed. */
export interface SavedPart {
  /** Null where the lines do not say. */
  source: string | null;
  /** One for each output, since it may hold several tools'. */
  facts: Facts[];
  /** Whether any of them is cut off or damaged beyond reading. */
  damaged: boolean;
  /** nvidia-smi's own report that it cannot reach a GPU, which may stand among any output. */
  failure: string | null;
  lines: { total: number; understood: number };
  /** Of the other lines: the first, and the first that speaks of trouble. */
  unread: string | null;
  alarm: string | null;
}

export interface Saved {
  format: string;
  summary: object;
  /** Those that are not blank. */
  lines: { total: number; understood: number };
  parts: SavedPart[];
  ncclLog: NcclLog | null;
  job: JobEvidence | null;
  /** Whether lines that no format knows may be a program's own. */
  isJobLog: boolean;
  /** Of an nvidia-bug-report: the titles of the sections that were not read, and whether it has its end. */
  report: { skipped: string[]; isWhole: boolean } | null;
}

export const FORMAT_NAMES = [...SAVED_TOOLS.map(({ name }) => name), 'nccl-log', 'job-log'];

/** Text is parsed a piece at a time, and a piece grows only while a tool's output is still open. */
const PIECE_LENGTH = 2 * MiB;
const MAX_OUTPUT_LENGTH = 256 * MiB;
/** NCCL's lines run into the rows of nccl-tests, whose parser then needs them. */
const RUN_INTO = /\d {2,}[a-z]{3,8} .*NCCL |\d\.\d+ {2,}\d.*NCCL |# .*NCCL /;
const MAX_NCCL_LINES_KEPT = 5000;

const LOST_GPU = /Unable to determine the device handle.{0,200}/;
const NO_DRIVER = /^(?:NVIDIA-SMI has failed|Failed to initialize NVML|No devices were found).{0,200}/m;
/** Launchers and libraries call much an error that is harmless, so the line must also speak of the hardware, or of a host. */
const ALARM = [
  /\b(?:errors?|fail(?:s|ed|ures?)?|fatal|fault[ys]?|down|lost|timed out|unable to|exited with)\b(?!:? +0\b)|ERR!/i,
  /(?<![\w/-])(?:GPU\d*|CUDA|ECC|PCIe?|NV\w+|S?Xid|DIMM|mlx\w+|link|port|memory|fabric|test|result|ssh)(?![\w-])|ERR!/i,
];
const BUG_REPORT = { start: 'Start of NVIDIA bug report', end: 'End of NVIDIA bug report', rule: /^_{44}$/m };

type Readers = Map<SavedTool, ReturnType<SavedTool['open']>>;

/**
 * Reads saved output a line at a time, in bounded memory. One paste may hold several tools' output and several hosts':
 * the first names the format, and the facts of all are judged, so that a fault in a later one is not passed over.
 */
export function createSavedReader(file = '') {
  const job = createJobLogReader();
  const nccl = createNcclLogReader();
  const parts = new Map<string | null, Omit<SavedPart, 'facts' | 'damaged'> & { readers: Readers }>();
  /** Of all hosts together, for the summary. */
  const overall: Readers = new Map();
  const counts = { total: 0, ofNccl: 0, ofJob: 0, ofVersion: 0, unparsed: 0 };
  const piece = { lines: [] as string[], length: 0, limit: PIECE_LENGTH, hasSign: false, otherLines: 0 };
  const glanceAt = cachedByShape((line) => ({
    isJobs: mayTellOfJob(line),
    hasSign: TOOL_SIGN.test(line),
    // Under NCCL_DEBUG=VERSION or WARN, it stands alone.
    isVersion: line.includes('NCCL version'),
  }));
  let hasRows = false;
  let report: Saved['report'] = null;

  function feed(readers: Readers, tools: SavedTool[], text: string): void {
    for (const tool of tools) {
      const reader = readers.get(tool) ?? tool.open(file);
      readers.set(tool, reader);
      reader.add(text);
    }
  }

  const toolsIn = (text: string) => SAVED_TOOLS.filter(({ is }) => is(text));

  function withoutOtherSections(text: string): string {
    if (text.includes(BUG_REPORT.start)) report ??= { skipped: [], isWhole: false };
    if (!report) return text;
    const { skipped } = report;
    report.isWhole ||= text.includes(BUG_REPORT.end);
    const sections = text.split(BUG_REPORT.rule).filter((section) => {
      const title = oneLine(/\S.*/.exec(section)?.[0] ?? '', 60);
      if (toolsIn(section).length > 0 || LOST_GPU.test(section) || NO_DRIVER.test(section)) return true;
      if (title && !title.includes('NVIDIA bug report')) skipped.push(structuredClone(title));
      return false;
    });
    return sections.join('');
  }

  function readPart(source: string | null, text: string, tools: SavedTool[]): void {
    const part = parts.get(source) ?? {
      source: structuredClone(source),
      readers: new Map(),
      failure: null,
      lines: { total: 0, understood: 0 },
      unread: null,
      alarm: null,
    };
    parts.set(part.source, part);
    feed(part.readers, tools, text);
    // A job's script may well ask nvidia-smi on a host that has no GPU.
    part.failure ??= (LOST_GPU.exec(text) ?? (job.seen.job ? null : NO_DRIVER.exec(text)))?.[0] ?? null;
    for (const line of linesOf(text)) {
      if (line.trim() === '' || ncclLevelOf(line)) continue;
      part.lines.total++;
      if (tools.some(({ owns }) => owns(line)) || LOST_GPU.test(line) || NO_DRIVER.test(line)) part.lines.understood++;
      else {
        part.unread ??= oneLine(line, 100);
        part.alarm ??= ALARM.every((words) => words.test(line)) ? oneLine(line, 200) : null;
      }
    }
  }

  /** Returns false, having read nothing, where the piece ends within a tool's output. */
  function readPiece(isLast: boolean): boolean {
    if (!isLast && (job.seen.job || counts.ofNccl > 0) && !piece.hasSign) {
      counts.unparsed += piece.otherLines;
      return true;
    }
    const texts = cleanBySource(piece.lines).map((each) => ({ ...each, tools: toolsIn(each.text) }));
    const isOpen = ({ text, tools }: (typeof texts)[number]) =>
      linesOf(text.slice(-2000)).some((line) => tools.some(({ isLog, owns }) => !isLog && owns(line)));
    if (!isLast && !job.seen.job && texts.some(isOpen)) return false;
    const kept = texts.map(({ source, text: whole, tools: all }) => {
      const text = withoutOtherSections(whole);
      const tools = text === whole ? all : toolsIn(text);
      readPart(source, text, tools);
      return { text, tools };
    });
    const tools = SAVED_TOOLS.filter((tool) => kept.some((each) => each.tools.includes(tool)));
    if (kept.length > 1) feed(overall, tools, kept.map(({ text }) => text).join('\n'));
    return true;
  }

  function grow(length: number): void {
    piece.length += length;
    if (piece.length < piece.limit) return;
    if (readPiece(false))
      Object.assign(piece, { lines: [], length: 0, limit: PIECE_LENGTH, hasSign: false, otherLines: 0 });
    else if (piece.limit < MAX_OUTPUT_LENGTH) piece.limit *= 2;
    else throw new Error(`one tool's output in it is over ${formatSize(MAX_OUTPUT_LENGTH)}`);
  }

  /** A line holds on to the whole chunk that it was cut from. Those of nccl-tests are far apart, and kept for long. */
  function keep(line: string): void {
    piece.lines.push(hasRows ? structuredClone(line) : line);
    grow(line.length + 1);
  }

  return {
    isEmpty: () => counts.total === 0,

    add(line: string): void {
      if (line.trim() === '') return void (piece.lines.at(-1) && keep(''));
      counts.total++;
      const level = ncclLevelOf(line);
      if (level) {
        job.add(line, level);
        nccl.add(line);
        if (++counts.ofNccl <= MAX_NCCL_LINES_KEPT) keep(line);
        else if (!hasRows) grow(line.length);
        else if (RUN_INTO.test(line)) keep(line);
        return;
      }
      const { isJobs, hasSign, isVersion } = glanceAt(line);
      if (isJobs && job.add(line, null)) counts.ofJob++;
      if (isVersion) {
        counts.ofVersion++;
        nccl.add(line);
      }
      piece.otherLines++;
      piece.hasSign ||= hasSign;
      hasRows ||= hasSign && line.includes('# nThread');
      keep(line);
    },

    /** Null for an unknown format. */
    end(): Saved | null {
      readPiece(true);
      const ended = [...parts.values()].map(({ readers, ...part }) => {
        const outputs = [...readers].map(([tool, reader]) => ({ tool, ...reader.end() }));
        return { ...part, outputs };
      });
      const outputs = ended.flatMap((part) => part.outputs);
      const has = (name: string) => outputs.some(({ tool }) => tool.name === name);
      const [first] = SAVED_TOOLS.flatMap((tool) => outputs.find((each) => each.tool === tool) ?? []);
      const ncclLog = counts.ofNccl > 0 ? nccl.end() : null;
      // nccl-tests says itself how it ended. A traceback beside another tool's output may be anyone's.
      const isJob = job.seen.job || ncclLog !== null || (job.seen.traceback && !first);
      const isOwnLog = isJob && !has('nvidia-smi-xml') && !has('nccl-tests');
      const failure = ended.find((part) => part.failure);
      const format = isOwnLog
        ? ncclLog
          ? 'nccl-log'
          : 'job-log'
        : (first?.tool.name ?? (failure && 'nvidia-smi-table'));
      if (!format) return null;

      const unknownLines = counts.unparsed + sum(ended.map(({ lines }) => lines.total - lines.understood));
      const logged = isJob ? job.end(unknownLines <= counts.ofVersion) : null;
      const jobs = [
        logged && { ...logged, finished: logged.finished || (has('nccl-tests') && !job.seen.job) },
        ...outputs.flatMap(({ jobs }) => jobs),
      ].filter(isPresent);
      const understood = counts.ofNccl + (isJob ? counts.ofJob : 0) + sum(ended.map(({ lines }) => lines.understood));
      const total = isJob || report ? counts.total : sum(ended.map(({ lines }) => lines.total));
      const savedParts: SavedPart[] = ended.map(({ outputs: own, ...part }) => ({
        ...part,
        facts: own.flatMap(({ facts }) => facts),
        damaged: own.some(({ damaged }) => damaged),
      }));
      return {
        format,
        summary: isOwnLog ? (ncclLog ?? {}) : (((first && overall.get(first.tool)?.end()) ?? first)?.summary ?? {}),
        lines: { total, understood: Math.min(total, understood) },
        parts: savedParts,
        ncclLog,
        isJobLog: isOwnLog || job.seen.job,
        job:
          jobs.length > 1
            ? { ...joinEvidence(jobs), finished: jobs.some(({ finished }) => finished) }
            : (jobs[0] ?? null),
        report,
      };
    },
  };
}

export function readSaved(text: string, file?: string): Saved | null {
  const reader = createSavedReader(file);
  for (const line of plainLinesOf(text)) reader.add(line);
  return reader.end();
}
