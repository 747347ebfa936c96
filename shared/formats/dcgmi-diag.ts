import { isPresent, unique } from '../collections.ts';
import {
  DCGMI_STATUSES,
  type DcgmiDiag,
  type DcgmiResult,
  type DcgmiStatus,
  type DcgmiTest,
} from '../facts/dcgmi-diag.ts';
import { oneLine } from '../text.ts';
import { findJson, integerAt, listAt, stringAt, valueAt } from './json.ts';
import { toInteger } from './scan.ts';

/** The report's key up to DCGM 3, and from DCGM 4. */
const ROOTS = ['DCGM GPU Diagnostic', 'DCGM Diagnostic'];

const message = (text: string) => oneLine(text.slice(0, 4000), 1000);
const reportOf = (value: unknown) => ROOTS.map((root) => valueAt(value, root)).find(isPresent);

export const isDcgmiDiag = (text: string): boolean => parseDcgmiDiag(text) !== null;

/** Reads `dcgmi diag -j`. The tests of several reports, or of `--iterations`, come one after another. */
export function parseDcgmiDiag(text: string): DcgmiDiag | null {
  if (!ROOTS.some((root) => text.includes(root))) return null;
  const documents = findJson(text);
  const outputs = documents.flatMap(({ value }) => [value, ...listAt(value, 'iterations')]).filter(reportOf);
  if (outputs.length === 0) return null;
  const places = [...documents.map(({ value }) => value), ...outputs].flatMap((output) => [
    valueAt(output, 'metadata'),
    reportOf(output),
    output,
  ]);
  const first = (key: string) => places.map((place) => stringAt(place, key)).find(isPresent) ?? null;
  const runtimeError = first('runtime_error');
  return {
    version: first('version'),
    driverVersion: first('Driver Version Detected'),
    tests: outputs.flatMap((output) => testsOf(reportOf(output))),
    runtimeError: runtimeError === null ? null : message(runtimeError),
    truncated: documents.some((document) => document.truncated),
  };
}

function testsOf(report: unknown): DcgmiTest[] {
  const categories = Array.isArray(report) ? report : listAt(report, 'test_categories');
  return categories.flatMap((category) =>
    listAt(category, 'tests').flatMap((test) => {
      const name = stringAt(test, 'name');
      if (name === null) return [];
      // DCGM 4's summary can hold an error that belongs to no GPU, and can say Pass over a GPU that failed.
      const results = [...listAt(test, 'results'), ...listAt(test, 'test_summary')].map(toResult);
      const status = DCGMI_STATUSES.find((worst) => results.some((result) => result.status === worst)) ?? 'unknown';
      return [{ name, category: stringAt(category, 'category'), status, results }];
    }),
  );
}

function toResult(result: unknown): DcgmiResult {
  return {
    status: statusOf(stringAt(result, 'status') ?? ''),
    gpus: gpusOf(result),
    warnings: listAt(result, 'warnings').flatMap((warning) => {
      const text = stringAt(warning) ?? stringAt(warning, 'warning');
      return text === null ? [] : [{ message: message(text), errorId: integerAt(warning, 'error_id') }];
    }),
    info: listAt(result, 'info')
      .flatMap((info) => stringAt(info) ?? [])
      .map(message),
  };
}

export function statusOf(text: string): DcgmiStatus {
  const word = text.toLowerCase().replace(/[ _]/, '-');
  return DCGMI_STATUSES.find((status) => word.startsWith(status)) ?? 'unknown';
}

function gpusOf(result: unknown): number[] {
  const key = stringAt(result, 'entity_group') === 'GPU' ? 'entity_id' : 'gpu_id';
  return [...listAt(result, key), ...listAt(result, 'gpu_ids')]
    .flatMap((ids) => (stringAt(ids) ?? '').split(','))
    .flatMap((id) => toInteger(id.trim()) ?? []);
}

export function summariseDcgmiDiag({ version, tests, runtimeError, truncated }: DcgmiDiag) {
  const named = (status: DcgmiStatus) =>
    unique(tests.filter((test) => test.status === status).map((test) => test.name));
  return {
    version,
    tests: tests.length,
    failedTests: named('fail'),
    warnedTests: named('warn'),
    skippedTests: named('skip'),
    runtimeError,
    truncated,
  };
}
