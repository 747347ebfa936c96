import { judgeSaved } from '../../server/judge/inspect.ts';
import { NO_PROFILE, type Profile } from '../../server/profiles/profile.ts';
import { InputError } from '../../shared/errors.ts';
import type { Finding } from '../../shared/finding.ts';
import { readSaved, SAVED_FORMATS } from '../../shared/formats/saved.ts';
import { oneLine } from '../../shared/text.ts';
import { MiB } from '../../shared/units.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { loadProfile } from '../load-profile.ts';
import { type Inspection, inspectionLines } from '../output/inspection.ts';
import { printJson, printLines } from '../output/text.ts';
import { readUserText } from '../user-files.ts';

const MAX_FILE_BYTES = 256 * MiB;

export async function inspect(files: string[], flags: { profile?: string; json?: boolean }): Promise<ExitCode> {
  const profile = flags.profile === undefined ? NO_PROFILE : loadProfile(flags.profile);
  // One bad file does not keep the others from being read.
  const inspections = files.map((file): Inspection => {
    try {
      return inspectFile(file, profile);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      console.error(`gpugate: ${oneLine(error.message, 1000)}`);
      return { file, format: null, summary: {}, findings: [], error: error.message };
    }
  });
  if (flags.json) printJson(inspections);
  else if (inspections.some(({ format }) => format)) printLines(inspections.flatMap(inspectionLines).slice(1));

  const has = (severity: Finding['severity']) =>
    inspections.some(({ findings }) => findings.some((each) => each.severity === severity));
  if (inspections.some(({ error }) => error)) return EXIT.usage;
  return has('fail') ? EXIT.failed : has('error') ? EXIT.noVerdict : EXIT.ok;
}

function inspectFile(file: string, profile: Profile): Inspection {
  const text = readUserText(file, MAX_FILE_BYTES);
  if (text.trim() === '') throw new InputError(`cannot read ${file}: it is empty`);
  const saved = readSaved(text);
  if (!saved)
    throw new InputError(
      `cannot read ${file}: it is damaged, or is none of ${SAVED_FORMATS.map(({ name }) => name).join(', ')}`,
    );
  return { file, format: saved.format, summary: saved.summary, findings: judgeSaved(saved, profile) };
}
