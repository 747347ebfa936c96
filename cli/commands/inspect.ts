import { CATALOGUE } from '../../server/engine/catalogue.ts';
import { judgeSaved } from '../../server/engine/judge/inspect.ts';
import { NO_PROFILE, type Profile } from '../../server/engine/model/profile.ts';
import { InputError } from '../../shared/errors.ts';
import type { Finding } from '../../shared/finding.ts';
import { isRecord } from '../../shared/formats/json.ts';
import { readSaved, SAVED_FORMATS } from '../../shared/formats/saved.ts';
import { oneLine } from '../../shared/text.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { loadProfile } from '../load-profile.ts';
import { paint, printJson, printLines, table } from '../output/text.ts';
import { findingLines } from '../output/verdicts.ts';
import { visitSaved } from '../saved-files.ts';
import { unreadable, userTextOf } from '../user-files.ts';

interface Inspection {
  file: string;
  /** Null, with `error`, for a file that could not be read. */
  format: string | null;
  summary: object;
  findings: Finding[];
  error?: string;
}

export async function inspect(files: string[], flags: { profile?: string; json?: boolean }): Promise<ExitCode> {
  const profile = flags.profile === undefined ? NO_PROFILE : loadProfile(flags.profile);
  const inspections: Inspection[] = [];
  let isAnyUnread = false;
  function refused(file: string, { message }: InputError): Inspection {
    console.error(`gpugate: ${oneLine(message, 1000)}`);
    return { file, format: null, summary: {}, findings: [], error: message };
  }
  // One bad file does not keep the others from being read.
  for (const path of files) {
    const own: Inspection[] = [];
    // Thrown from the visit, our own error would pass for one of reading.
    const internal: unknown[] = [];
    try {
      await visitSaved(path, (file, read) => {
        try {
          own.push(inspectText(file, userTextOf(file, read), profile));
        } catch (error) {
          if (error instanceof InputError) own.push(refused(file, error));
          else internal.push(error);
        }
      });
      if (own.length + internal.length === 0) throw new Error('it holds no file');
    } catch (error) {
      own.push(refused(path, unreadable(path, error)));
    }
    if (internal.length > 0) throw internal[0];
    isAnyUnread ||= own.every(({ error }) => error) || own.some(({ file, error }) => error && file === path);
    inspections.push(...own);
  }
  if (flags.json) printJson(inspections);
  else if (inspections.some(({ format }) => format)) printLines(inspections.flatMap(inspectionLines).slice(1));

  const has = (severity: Finding['severity']) =>
    inspections.some(({ findings }) => findings.some((each) => each.severity === severity));
  if (isAnyUnread) return EXIT.usage;
  // A stray file in a folder hides no failure beside it, but may hold one of its own.
  return has('fail') ? EXIT.failed : has('error') || inspections.some(({ error }) => error) ? EXIT.noVerdict : EXIT.ok;
}

function inspectText(file: string, text: string, profile: Profile): Inspection {
  if (text.trim() === '') throw new InputError(`cannot read ${file}: it is empty`);
  const saved = readSaved(text);
  if (!saved)
    throw new InputError(
      `cannot read ${file}: it is damaged, or is none of ${SAVED_FORMATS.map(({ name }) => name).join(', ')}, job-log`,
    );
  return { file, format: saved.format, summary: saved.summary, findings: judgeSaved(CATALOGUE, saved, profile) };
}

function inspectionLines({ file, format, summary, findings }: Inspection): string[] {
  if (format === null) return [];
  const entries = Object.entries(summary);
  const isTable = (value: unknown): value is Record<string, unknown>[] =>
    Array.isArray(value) && value.length > 0 && value.every(isRecord);
  const plain = entries.filter(([, value]) => !isTable(value)).map(([key, value]) => [key, cell(value)]);
  const tables = entries.flatMap(([, rows]) =>
    isTable(rows) ? table([Object.keys(rows[0] ?? {}), ...rows.map((row) => Object.values(row).map(cell))]) : [],
  );
  const body = [
    ...table(plain),
    ...tables,
    ...(findings.length > 0
      ? findings.flatMap((finding) => findingLines(finding))
      : [paint('pass', 'Nothing is wrong.')]),
  ];
  return ['', `${oneLine(file)}: ${format}`, ...body.map((line) => `  ${line}`)];
}

function cell(value: unknown): string {
  if (Array.isArray(value)) return value.map(cell).join(', ') || '-';
  return isRecord(value) ? JSON.stringify(value) : String(value ?? '-');
}
