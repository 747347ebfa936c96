import type { Matrix, Nvbandwidth, P2pTest } from '../facts/saved-tools.ts';
import { oneLine } from '../text.ts';
import { findJson, listAt, stringAt, valueAt } from './json.ts';
import { linesOf, toNumber, wordsOf } from './scan.ts';

// nvbandwidth and p2pBandwidthLatencyTest, which both print matrices of copies between GPUs.

/** The first matrix in the text. Its line of column numbers has no decimals, and is told by that or by its corner. */
function matrixIn(text: string, isRow = (line: string) => /^\s*\d+\s.*(?:\d\.\d|N\/A)/.test(line)): Matrix {
  const lines = linesOf(text);
  const start = lines.findIndex(isRow);
  const end = lines.findIndex((line, at) => at > start && !isRow(line));
  const cellsOf = (line: string) => wordsOf(line).slice(1);
  return start < 0 ? [] : lines.slice(start, end < 0 ? undefined : end).map((line) => cellsOf(line).map(toNumber));
}

const firstLine = (text: string, pattern: RegExp) => {
  const line = pattern.exec(text)?.[0];
  return line ? oneLine(line, 200) : null;
};

export const isNvbandwidth = (text: string): boolean => /nvbandwidth Version|"nvbandwidth" ?:\s{0,20}\{/.test(text);

export function parseNvbandwidth(text: string): Nvbandwidth {
  const documents = findJson(text).filter(({ value }) => valueAt(value, 'nvbandwidth'));
  const reports = documents.map(({ value }) => valueAt(value, 'nvbandwidth'));
  const cases = reports.flatMap((report) => listAt(report, 'testcases'));
  const isWhole = documents.every(({ truncated }) => !truncated);
  const inJson = cases
    .filter((each) => stringAt(each, 'status') !== 'Waived')
    .map((each) => ({
      name: stringAt(each, 'name') ?? '',
      matrix: listAt(each, 'bandwidth_matrix').map((row) => listAt(row).map((cell) => toNumber(stringAt(cell)))),
      finished: isWhole && stringAt(each, 'status') === 'Passed',
    }));
  const inText = text
    .split(/^(?=Running \w+\.)/m)
    .slice(Number(!/^Running \w+\./.test(text)))
    .map((part) => ({
      name: /\w+(?=\.)/.exec(part)?.[0] ?? '',
      matrix: matrixIn(part),
      finished: /^SUM \w+ /m.test(part),
    }));
  const jsonError = [...reports, ...cases].map((each) => stringAt(listAt(each, 'error')[0])).find(Boolean);
  return {
    tests: [...inJson, ...inText],
    error:
      firstLine(
        text,
        /Invalid value when checking the pattern|^(?:\[\w+\] |ASSERT |NVML_ERROR).{0,200}in expression/m,
      ) ??
      firstLine(text, /^(?:ERROR|Error): .*/m) ??
      (jsonError ? oneLine(jsonError, 200) : null),
  };
}

export const summariseNvbandwidth = ({ tests, error }: Nvbandwidth) => ({
  tests: tests.length,
  unfinished: tests.flatMap(({ name, finished }) => (finished ? [] : name)),
  error,
});

export const P2P_BANNER = /\[P2P \(Peer-to-Peer\) GPU Bandwidth/;

export const isP2pTest = (text: string): boolean =>
  P2P_BANNER.test(text) || /P2P=(?:En|Dis)abled (?:Bandwidth|Latency)/.test(text);

export function parseP2pTest(text: string): P2pTest {
  const after = (title: RegExp) => text.split(title)[1]?.split(/Matrix \(/)[0] ?? '';
  return {
    connectivity: matrixIn(after(/P2P Connectivity Matrix/), (line) => /^\s*\d+(?:\s+[01])+\s*$/.test(line)),
    withoutPeerGBps: matrixIn(after(/Unidirectional P2P=Disabled .*/)),
    withPeerGBps: matrixIn(after(/Unidirectional P2P=Enabled .*/)),
    withPeerLatencyUs: matrixIn(after(/P2P=Enabled Latency .*/)),
    error: firstLine(text, /Cuda failure .*/),
  };
}

export const summariseP2pTest = ({ withoutPeerGBps, error }: P2pTest) => ({ gpus: withoutPeerGBps.length, error });
