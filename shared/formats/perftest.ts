import { unique } from '../collections.ts';
import type { Perftest, PerftestRun } from '../facts/perftest.ts';
import { addRow, readTableHeader, type Table } from './perftest-table.ts';
import { addMessage, linesOf, maxOf, toInteger, wordsOf } from './scan.ts';

const TITLE = /^(?:RDMA_\w+|Send|Atomic \w+|Raw Ethernet)(?: \w+){0,4} (?:BW|Latency) Test$/;
const WAITING = /^\* Waiting for client to connect/;
/** These need nothing of the server's CPU, so it prints no table. */
const SILENT_SERVER = /^(?:RDMA_Read|Atomic) .*Latency/;
const GPU_MEMORY =
  /allocated GPU buffer|cuMemAlloc\(\)|Picking device No\.|Using ROCm Device|^Use (?:CUDA|ROCm) memory : ON/;
const CPU_FREQUENCY =
  /Conflicting CPU frequency values|CPU Frequency is not max|measured timestamp frequency .* differs/;
/** Failures that only perftest prints, so that its standard error alone is recognised. */
const OWN_FAILURE = new RegExp(
  [
    'Unable to (?:init the socket connection|find the Infiniband/RoCE device|perform rdma_\\w+ function)',
    'Port number \\d+ state is|Completion with error at|Unexpected CM event|Parser function exited with Error',
    "Failed to (?:exchange data between server and clients|complete run_iter)|Couldn't (?:get context for the device|create IB resources)",
  ].join('|'),
);
const FAILURE =
  /^(?:\w+: )?(?:Couldn't|Unable to|Failed (?:to|status)|failed to (?:create|allocate|init)|Did not get Message|Segmentation fault)|^IB device \S+ not found|unrecognized option|^Error (?:in|:)/;

const emptyRun = (test: string | null, gpuMemory: boolean): PerftestRun => ({
  test,
  bidirectional: test?.includes('Bidirectional') ?? false,
  device: null,
  linkType: null,
  connection: null,
  queuePairs: null,
  mtuBytes: null,
  gpuMemory,
  printedUnit: null,
  bandwidth: [],
  latency: [],
  finished: false,
});

/** Spares a large file of another format the whole parse. */
const HINT = /\sTest|#bytes|Waiting for client/;

export const isPerftest = (text: string): boolean =>
  (HINT.test(text) || OWN_FAILURE.test(text)) && parsePerftest(text) !== null;

const USUAL_LINE =
  /^(?:[-*]{5}|#bytes|[\d.]+ [\d.]+ |(?:local|remote) address|GID|[\w/. *-]{3,24} ?: ?[\w[\]]+(?: [\w ]{3,20}: ?\w+)?$)|CUDA|[Cc]uda|GPU buffer|Ctx/;

export function isPerftestLine(raw: string): boolean {
  const line = wordsOf(raw).join(' ');
  return [TITLE, WAITING, GPU_MEMORY, CPU_FREQUENCY, OWN_FAILURE, FAILURE, USUAL_LINE].some((each) => each.test(line));
}

export function parsePerftest(text: string): Perftest | null {
  const runs: PerftestRun[] = [];
  const errors: string[] = [];
  let recognised = false;
  let cpuFrequencyWarning = false;
  let gpuMemory = false;
  let run: PerftestRun | undefined;
  let table: Table | null = null;
  let isServerNext = false;
  /** The run of a server whose client has not shown itself. */
  let lonely: PerftestRun | undefined;
  for (const raw of linesOf(text)) {
    const line = wordsOf(raw).join(' ');
    const header = readTableHeader(line);
    const title = TITLE.test(line) ? line : null;
    if (title && !isServerNext && run && run === lonely && run.test === title && rowCount(run) === 0) {
      // Its client writes to the same terminal.
      lonely = undefined;
      run.finished = false;
    } else if (title || (header && (!run || rowCount(run) > 0))) {
      // A second table under one title is another run whose top was not saved.
      run = emptyRun(title, gpuMemory);
      runs.push(run);
      gpuMemory = false;
      table = null;
      lonely = isServerNext ? run : undefined;
      isServerNext = false;
    }
    if (run && header) {
      table = header;
      run.printedUnit = header.unit;
    } else if (OWN_FAILURE.test(line) || FAILURE.test(line)) {
      recognised ||= OWN_FAILURE.test(line);
      addMessage(errors, line);
    } else if (CPU_FREQUENCY.test(line)) {
      cpuFrequencyWarning = true;
    } else if (GPU_MEMORY.test(line)) {
      // The buffer is allocated before the title is printed.
      if (run && !table) run.gpuMemory = true;
      else gpuMemory = true;
    } else if (WAITING.test(line)) {
      recognised = true;
      isServerNext = true;
    } else if (run && !table) {
      readSettings(run, line);
      run.finished ||= run === lonely && SILENT_SERVER.test(run.test ?? '') && line.startsWith('remote address');
    } else if (run && table && !run.finished) {
      addRow(run, table, line);
      run.finished = line.startsWith('-----') && rowCount(run) > 0;
    }
  }
  if (runs.length === 0 && !recognised) return null;
  return { runs, errors, cpuFrequencyWarning, status: statusOf(runs, errors) };
}

const rowCount = (run: PerftestRun) => run.bandwidth.length + run.latency.length;

function readSettings(run: PerftestRun, line: string): void {
  const setting = (pattern: RegExp) => pattern.exec(line)?.[1] ?? null;
  run.device ??= setting(/\bDevice ?: (\S+)/);
  run.linkType ??= setting(/\bLink type ?: (\S+)/);
  run.connection ??= setting(/\bConnection type ?: (\S+)/);
  run.queuePairs ??= toInteger(setting(/\bNumber of qps ?: (\d+)/));
  run.mtuBytes ??= toInteger(setting(/\bMtu ?: (\d+)\[?B/));
}

/** A killed peer leaves no iterations. A good sweep can also hold a few zeros, where its clock could not be calibrated. */
const measuredNothing = ({ bandwidth, latency }: PerftestRun) =>
  [...bandwidth, ...latency].some((row) => row.iterations === 0) ||
  (bandwidth.length > 0 && bandwidth.every((row) => row.averageGbps === 0 && row.messageRateMpps === 0));

function statusOf(runs: PerftestRun[], errors: string[]): Perftest['status'] {
  if (errors.length > 0 || runs.some(measuredNothing)) return 'failed';
  return runs.length > 0 && runs.every((run) => run.finished) ? 'ok' : 'truncated';
}

export function summarisePerftest({ runs, errors, cpuFrequencyWarning, status }: Perftest) {
  const bandwidth = runs.flatMap((run) => run.bandwidth);
  const latency = runs.flatMap((run) => run.latency).sort((a, b) => a.sizeBytes - b.sizeBytes);
  const best = maxOf(bandwidth.map((row) => row.averageGbps));
  return {
    tests: unique(runs.flatMap((run) => run.test ?? [])),
    devices: unique(runs.flatMap((run) => run.device ?? [])),
    rows: bandwidth.length + latency.length,
    bestAverageGbps: best === null ? null : Number(best.toPrecision(6)),
    typicalLatencyUs: latency[0]?.typicalUs ?? latency[0]?.averageUs ?? null,
    bidirectional: runs.some((run) => run.bidirectional),
    gpuMemory: runs.some((run) => run.gpuMemory),
    cpuFrequencyWarning,
    firstError: errors[0] ?? null,
    status,
  };
}
