import { createWriteStream, existsSync, lstatSync, renameSync, rmSync } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { z } from 'zod';
import { codeOf, EnvironmentError, InputError, messageOf } from '../../shared/errors.ts';
import type { ReportFormat } from '../../shared/reports.ts';
import { FORMAT_FILES, REPORT_FORMATS } from '../../shared/reports.ts';
import { parseChoice } from '../arguments.ts';
import { type Client, clientFromEnvironment, conflictIsNoVerdict, deliveryPath, runPath } from '../client.ts';
import type { ExitCode } from '../exit.ts';
import { EXIT } from '../exit.ts';
import { loadProfile } from '../load-profile.ts';

interface Flags {
  format?: string;
  output?: string;
  node?: string;
  profile?: string;
}

export const report = (run: string, flags: Flags): Promise<ExitCode> => download(`${runPath(run)}/report`, flags);

export const deliveryReport = (name: string, flags: Flags): Promise<ExitCode> =>
  download(`${deliveryPath(name)}/report`, flags);

function formatIn({ format, output = '' }: Flags): ReportFormat {
  if (format !== undefined) return parseChoice('--format', z.enum(REPORT_FORMATS), format);
  const name = output.toLowerCase().replace(/\.tgz$/, '.tar.gz');
  if (name.endsWith('.pdf'))
    process.stderr.write('The file will hold HTML. For a PDF, print an HTML report from a browser.\n');
  return REPORT_FORMATS.find((each) => name.endsWith(FORMAT_FILES[each].extension)) ?? 'html';
}

/** Exits 0 once the report is written, whatever it says. */
export async function download(path: string, flags: Flags, client?: Client): Promise<ExitCode> {
  const format = formatIn(flags);
  const output = flags.output === '-' ? undefined : flags.output;
  if (format === 'bundle' && output === undefined && process.stdout.isTTY)
    throw new InputError('a bundle is not text: give --output FILE.tar.gz');
  const body = flags.profile === undefined ? undefined : { profile: loadProfile(flags.profile) };
  const query = new URLSearchParams({ format, ...(flags.node !== undefined && { node: flags.node }) });
  const source = await (client ?? clientFromEnvironment()).call
    .stream(body ? 'POST' : 'GET', `${path}?${query}`, body)
    .catch(conflictIsNoVerdict);
  if (output === undefined)
    for await (const chunk of source) await new Promise((written) => process.stdout.write(chunk, written));
  else await save(source, output);
  return EXIT.ok;
}

/** Whole or not at all, so that a lost connection spoils no earlier report. A device, a pipe or a link is written through. */
async function save(source: AsyncIterable<Buffer>, file: string): Promise<void> {
  const partial = `${file}.${process.pid}.partial`;
  try {
    const isPlain = lstatSync(file, { throwIfNoEntry: false })?.isFile() ?? true;
    await pipeline(source, createWriteStream(isPlain ? partial : file));
    if (isPlain) renameSync(partial, file);
  } catch (error) {
    if (existsSync(partial)) rmSync(partial);
    if (error instanceof EnvironmentError) throw error;
    const causes: Record<string, string> = {
      ENOENT: 'its folder does not exist',
      EISDIR: 'it is a folder',
      EACCES: 'permission denied',
      ENOSPC: 'the disk is full',
    };
    throw new InputError(`cannot write ${file}: ${causes[codeOf(error) ?? ''] ?? messageOf(error)}`);
  }
}
