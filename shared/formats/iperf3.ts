import type { Iperf3, Iperf3Run } from '../facts/iperf3.ts';
import { oneLine } from '../text.ts';
import { findJson, integerAt, isRecord, type JsonDocument, listAt, numberAt, stringAt, valueAt } from './json.ts';

export const isIperf3 = (text: string): boolean => parseIperf3(text) !== null;

/** Reads `iperf3 -J` and `--json-stream`. A server's log holds a run for each client. */
export function parseIperf3(text: string): Iperf3 | null {
  const runs = joinStreams(findJson(text)).filter(isReport).map(toRun);
  return runs.length > 0 ? { runs } : null;
}

const isReport = ({ value }: JsonDocument) =>
  ['connected', 'test_start', 'connecting_to'].some((key) => valueAt(value, 'start', key) !== undefined) ||
  (isRecord(valueAt(value, 'start')) && Array.isArray(valueAt(value, 'intervals')));

/** --json-stream prints the same parts as events, one a line. */
function joinStreams(documents: JsonDocument[]): JsonDocument[] {
  const joined: JsonDocument[] = [];
  let report: { start: unknown; intervals: unknown[]; end?: unknown; error?: unknown } | undefined;
  for (const document of documents) {
    const event = stringAt(document.value, 'event');
    const data = valueAt(document.value, 'data');
    if (event === null) joined.push(document);
    if (event === 'start') {
      report = { start: data, intervals: [] };
      joined.push({ value: report, truncated: false });
    }
    if (event === 'interval') report?.intervals.push(data);
    if (report && !document.truncated && (event === 'end' || event === 'error')) report[event] = data;
  }
  return joined;
}

function toRun({ value, truncated }: JsonDocument): Iperf3Run {
  const start = valueAt(value, 'start');
  const end = valueAt(value, 'end');
  const error = stringAt(value, 'error');
  const protocol = stringAt(start, 'test_start', 'protocol');
  const receivedBitsPerSecond = numberAt(end, 'sum_received', 'bits_per_second');
  const udpBitsPerSecond = protocol === 'UDP' ? numberAt(end, 'sum', 'bits_per_second') : null;
  const finished = !truncated && (receivedBitsPerSecond ?? udpBitsPerSecond) !== null;
  return {
    version: stringAt(start, 'version'),
    protocol,
    remoteHost: stringAt(start, 'connecting_to', 'host') ?? stringAt(listAt(start, 'connected')[0], 'remote_host'),
    streams: integerAt(start, 'test_start', 'num_streams'),
    reverse: integerAt(start, 'test_start', 'reverse') === 1,
    intervals: listAt(value, 'intervals').length,
    seconds: numberAt(end, 'sum_received', 'seconds') ?? numberAt(end, 'sum', 'seconds'),
    mssBytes: integerAt(start, 'tcp_mss') ?? integerAt(start, 'tcp_mss_default'),
    sentBytes: numberAt(end, 'sum_sent', 'bytes'),
    sentBitsPerSecond: numberAt(end, 'sum_sent', 'bits_per_second'),
    receivedBitsPerSecond,
    otherWayBitsPerSecond: numberAt(end, 'sum_received_bidir_reverse', 'bits_per_second'),
    udpBitsPerSecond,
    retransmits: integerAt(end, 'sum_sent', 'retransmits'),
    lostPercent: numberAt(end, 'sum', 'lost_percent'),
    jitterMs: numberAt(end, 'sum', 'jitter_ms'),
    error: error === null ? null : oneLine(error.slice(0, 2000)),
    status: error !== null ? 'failed' : finished ? 'ok' : 'truncated',
  };
}

/** The figures are the first run's; the status and the error are those of the first that went wrong. */
export function summariseIperf3({ runs }: Iperf3) {
  const [first] = runs;
  const wrong = runs.find((run) => run.status !== 'ok');
  return {
    runs: runs.length,
    protocol: first?.protocol ?? null,
    streams: first?.streams ?? null,
    receivedBitsPerSecond: first?.receivedBitsPerSecond ?? null,
    udpBitsPerSecond: first?.udpBitsPerSecond ?? null,
    retransmits: first?.retransmits ?? null,
    lostPercent: first?.lostPercent ?? null,
    error: wrong?.error ?? null,
    status: wrong?.status ?? 'ok',
  };
}
