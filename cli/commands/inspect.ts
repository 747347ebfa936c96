import { CATALOGUE } from '../../server/engine/catalogue.ts';
import { judgeSaved } from '../../server/engine/judge/inspect.ts';
import { NO_PROFILE, type Profile } from '../../server/engine/model/profile.ts';
import { groupsOf, unique } from '../../shared/collections.ts';
import type { Finding } from '../../shared/finding.ts';
import { concludeJob } from '../../shared/formats/job-suspects.ts';
import { isRecord } from '../../shared/formats/json.ts';
import type { Saved } from '../../shared/formats/saved.ts';
import { oneLine } from '../../shared/text.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { loadProfile } from '../load-profile.ts';
import { paint, printJson, printLines, table } from '../output/text.ts';
import { findingLines } from '../output/verdicts.ts';
import { readSavedFiles, type SavedFile } from '../read-saved.ts';

interface Inspection {
  file: string;
  /** Null, with `error`, for a file that could not be read. */
  format: string | null;
  summary: object;
  lines?: Saved['lines'];
  findings: Finding[];
  error?: string;
}

export async function inspect(paths: string[], flags: { profile?: string; json?: boolean }): Promise<ExitCode> {
  const profile = flags.profile === undefined ? NO_PROFILE : loadProfile(flags.profile);
  const files = await readSavedFiles(paths);
  for (const { error } of files) if (error) console.error(`gpugate: ${oneLine(error, 1000)}`);
  const inspections = files.map((each) => inspectionOf(each, profile));
  if (flags.json) printJson(inspections);
  else if (inspections.some(({ format }) => format)) printLines(inspections.flatMap(inspectionLines).slice(1));

  const has = (severity: Finding['severity']) =>
    inspections.some(({ findings }) => findings.some((each) => each.severity === severity));
  const isUnread = (own: SavedFile[]) =>
    own.every(({ error }) => error) || own.some(({ file, path, error }) => error && file === path);
  if (groupsOf(files, ({ path }) => path).some(isUnread)) return EXIT.usage;
  // A stray file in a folder hides no failure beside it, but may hold one of its own.
  return has('fail') ? EXIT.failed : has('error') || files.some(({ error }) => error) ? EXIT.noVerdict : EXIT.ok;
}

function inspectionOf({ file, saved, error }: SavedFile, profile: Profile): Inspection {
  if (!saved) return { file, format: null, summary: {}, findings: [], error };
  const { format, summary, lines, job } = saved;
  const ended = job && (saved.isJobLog || format !== 'nccl-tests') && concludeJob(job);
  return {
    file,
    format,
    summary: { ...summary, ...(ended && { outcome: ended.outcome, suspects: ended.suspects }) },
    ...(lines.total > 0 && { lines }),
    findings: judgeSaved(CATALOGUE, saved, profile),
  };
}

function inspectionLines({ file, format, summary, lines, findings }: Inspection): string[] {
  if (format === null) return [];
  const entries = Object.entries(summary);
  const isTable = (value: unknown): value is Record<string, unknown>[] =>
    Array.isArray(value) && value.length > 0 && value.every(isRecord);
  const plain = entries.filter(([, value]) => !isTable(value)).map(([key, value]) => [key, cell(value)]);
  const tables = entries.flatMap(([, rows]) => {
    if (!isTable(rows)) return [];
    const columns = unique(rows.flatMap(Object.keys));
    return table([columns, ...rows.map((row) => columns.map((column) => cell(row[column])))]);
  });
  const isWhole = !lines || lines.understood === lines.total;
  const body = [
    ...table(plain),
    ...tables,
    ...(isWhole ? [] : [`Not judged: ${lines.total - lines.understood} of its ${lines.total} lines.`]),
    ...(findings.length > 0
      ? findings.flatMap((finding) => findingLines(finding))
      : [paint('pass', isWhole ? 'Nothing is wrong.' : 'Nothing is wrong in the rest.')]),
  ];
  return ['', `${oneLine(file)}: ${format}`, ...body.map((line) => `  ${line}`)];
}

function cell(value: unknown): string {
  if (Array.isArray(value)) return value.map(cell).join(', ') || '-';
  return isRecord(value) ? JSON.stringify(value) : String(value ?? '-');
}
