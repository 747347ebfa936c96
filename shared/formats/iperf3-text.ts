import type { Iperf3, Iperf3Run } from '../facts/iperf3.ts';
import { oneLine } from '../text.ts';
import { linesOf, toInteger, toNumber } from './scan.ts';

const START = /^(?:Connecting to host|Accepted connection from) (\S{1,100}), port \d/m;
const ERROR = /^iperf3: (?:error - )?(.+)/m;
const ROW =
  /^\[ *(\d+|SUM)\](?:\[(TX|RX)-[CS]\])? +[\d.]+-([\d.]+) +sec +[\d.]+ \w?Bytes +([\d.]+) ([KMGT]?)(bits|Bytes)\/sec(.*)/;

export const isIperf3Text = (text: string): boolean => START.test(text) || /^iperf3: error - /m.test(text);

export function parseIperf3Text(text: string): Iperf3 | null {
  const parts = text.split(new RegExp(`(?=${START.source})`, 'm')).filter(isIperf3Text);
  return parts.length > 0 ? { runs: parts.map(toRun) } : null;
}

function rowOf(line: string) {
  const [, stream, role, end, rate, prefix = '', unit, rest = ''] = ROW.exec(line) ?? [];
  // Bits go in thousands, and bytes in 1024s.
  const power = ['', 'K', 'M', 'G', 'T'].indexOf(prefix);
  const bitsPerSecond = (toNumber(rate) ?? 0) * (unit === 'bits' ? 1000 ** power : 8 * 1024 ** power);
  return stream
    ? { stream, role, seconds: toNumber(end), bitsPerSecond, rest, side: /(sender|receiver) *$/.exec(rest)?.[1] }
    : [];
}

function toRun(text: string): Iperf3Run {
  const rows = linesOf(text).flatMap(rowOf);
  const streams = new Set(rows.flatMap(({ stream, role }) => (stream === 'SUM' || role === 'RX' ? [] : stream))).size;
  const totals = rows.filter(({ stream }) => streams === 1 || stream === 'SUM');
  const total = (side: string, isOtherWay = false) =>
    totals.findLast((row) => row.side === side && (row.role === 'RX') === isOtherWay);
  const [sent, received] = [total('sender'), total('receiver')];
  const [, jitter, lost] = /([\d.]+) ms +\d+\/\d+ +\(([\d.e+-]+)%\)/.exec(received?.rest ?? '') ?? [];
  const error = ERROR.exec(text)?.[1];
  return {
    version: null,
    protocol: text.includes('Datagrams') ? 'UDP' : 'TCP',
    remoteHost: START.exec(text)?.[1] ?? null,
    streams,
    reverse: text.includes('Reverse mode'),
    intervals: totals.filter(({ side, role }) => !side && role !== 'RX').length,
    seconds: received?.seconds ?? null,
    mssBytes: null,
    sentBytes: null,
    sentBitsPerSecond: sent?.bitsPerSecond ?? null,
    receivedBitsPerSecond: received?.bitsPerSecond ?? null,
    otherWayBitsPerSecond: total('receiver', true)?.bitsPerSecond ?? null,
    udpBitsPerSecond: null,
    retransmits: toInteger(/^ +(\d+) +sender/.exec(sent?.rest ?? '')?.[1]),
    lostPercent: toNumber(lost),
    jitterMs: toNumber(jitter),
    error: error ? oneLine(error.slice(0, 2000)) : null,
    // A server that only sent, in a reversed test, has no receiver's line.
    status: error ? 'failed' : received || (sent && text.includes('Accepted connection')) ? 'ok' : 'truncated',
  };
}
