import { DCGMI_STATUSES, type DcgmiDiag, type DcgmiResult, type DcgmiTest } from '../facts/dcgmi-diag.ts';
import { oneLine } from '../text.ts';
import { statusOf } from './dcgmi-diag.ts';
import { linesOf } from './scan.ts';

export const DCGMI_HEADING = /\| Diagnostic {1,40}\| Result/;
const CATEGORY = /^ *[|+]-{5} +(\w+)/;
const ROW = /^ *\| ([^|]{0,40})\| (.*) \|/;
const FOOTER = /^ *\+-{10,}\+-{10,}\+/;
/** "Fail - GPUs: 0, 2" up to DCGM 3, and "GPU2: Fail" since. */
const RESULT = /^(?:([A-Za-z]+)(\d{1,4}): )?(Pass|Fail|Warn|Skip|Not Run)(?: - (?:All|GPUs?: ([\d, ]+)))? *$/;
/** The table leaves out the ids that the JSON gives to a test that could not start. */
const ERROR_IDS: [RegExp, number][] = [
  [/Couldn't allocate at least/, 56],
  [/memory copy utilization/i, 38],
];

export const isDcgmiTable = (text: string): boolean => DCGMI_HEADING.test(text);

/** Reads what `dcgmi diag` prints without -j. */
export function parseDcgmiTable(text: string): DcgmiDiag {
  const metadata = new Map<string, string>();
  const tests: { name: string; category: string; results: DcgmiResult[]; notes: string[] }[] = [];
  let category = '';
  let truncated = true;
  /** A message is cut into lines at a fixed width, even within a word. */
  let reading: 'warning' | 'info' | null = null;
  for (const line of linesOf(text.slice(text.search(DCGMI_HEADING))).slice(1)) {
    category = CATEGORY.exec(line)?.[1] ?? category;
    truncated = !FOOTER.test(line);
    if (!truncated) break;
    const [, left, cell] = ROW.exec(line) ?? [];
    if (left === undefined || cell === undefined) continue;
    const name = left.trim();
    const [, entity, id, status, listed = ''] = RESULT.exec(cell) ?? [];
    if (category === 'Metadata') metadata.set(name, cell.trim());
    else if (/^(?:Warning|Error|Info)\b/.test(name)) {
      reading = name.startsWith('Info') ? 'info' : 'warning';
      if (reading === 'warning') tests.at(-1)?.notes.push(cell);
    } else if (name || status) {
      reading = null;
      if (name) tests.push({ name, category, results: [], notes: [] });
      const gpus = entity === 'GPU' ? [Number(id)] : (listed.match(/\d{1,4}/g) ?? []).map(Number);
      tests.at(-1)?.results.push({ status: statusOf(status ?? ''), gpus, warnings: [], info: [] });
    } else if (reading === 'warning') {
      const notes = tests.at(-1)?.notes;
      notes?.push(notes.pop() + cell);
    }
  }
  return {
    version: metadata.get('DCGM Version') ?? null,
    driverVersion: metadata.get('Driver Version Detected') ?? null,
    tests: tests.map(({ notes, ...test }): DcgmiTest => {
      const worst = DCGMI_STATUSES.find((each) => test.results.some(({ status }) => status === each)) ?? 'unknown';
      const status = worst === 'pass' && notes.length > 0 ? 'warn' : worst;
      const warnings = notes.map((note) => ({
        message: oneLine(note, 1000),
        errorId: ERROR_IDS.find(([words]) => words.test(note))?.[1] ?? null,
      }));
      return { ...test, status, results: [...test.results, { status, gpus: [], warnings, info: [] }] };
    }),
    runtimeError: null,
    truncated,
  };
}
