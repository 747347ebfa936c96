import { createReadStream, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { gunzipSync } from 'node:zlib';
import { Parser } from 'tar';
import { naturalOrder } from '../shared/collections.ts';
import { formatSize, GiB, MiB } from '../shared/units.ts';
import { readUpTo } from './user-files.ts';

const MAX_FILE_BYTES = 256 * MiB;
const MAX_FILES = 20_000;
const MAX_ARCHIVE_BYTES = 16 * GiB;

/** `read` throws if that file cannot be read. */
type Visit = (name: string, read: () => Buffer) => void;

const unpacked = (name: string, bytes: Buffer) =>
  /\.gz$/i.test(name) ? gunzipSync(bytes, { maxOutputLength: MAX_FILE_BYTES }) : bytes;

/** Visits a file, or each file of a folder or an archive. Nothing is written to disk, and no link within is followed. */
export async function visitSaved(path: string, visit: Visit): Promise<void> {
  if (/\.(?:tar|tar\.gz|tgz)$/i.test(path)) return visitArchive(path, visit);
  if (!statSync(path).isDirectory()) return visit(path, () => unpacked(path, readUpTo(path, MAX_FILE_BYTES)));

  const files: string[] = [];
  for (const folders = [path]; folders.length > 0 && files.length <= MAX_FILES; ) {
    const folder = folders.pop() ?? path;
    for (const entry of readdirSync(folder, { withFileTypes: true }))
      if (entry.isDirectory() || entry.isFile()) (entry.isFile() ? files : folders).push(join(folder, entry.name));
      else visit(join(folder, entry.name), refusal('it is not a plain file'));
  }
  if (files.length > MAX_FILES) throw new Error(`it holds over ${MAX_FILES} files`);
  for (const file of files.sort(naturalOrder))
    await visitSaved(file, visit).catch((error: Error) => visit(file, refusal(error.message)));
}

const refusal = (cause: string) => () => {
  throw new Error(cause);
};

async function visitArchive(path: string, visit: Visit): Promise<void> {
  const seen = { files: 0, bytes: 0 };
  const parser: Parser = new Parser({
    strict: true,
    onReadEntry(entry) {
      seen.bytes += entry.size;
      if (++seen.files > MAX_FILES || seen.bytes > MAX_ARCHIVE_BYTES)
        return parser.abort(new Error(`it holds over ${MAX_FILES} files or ${formatSize(MAX_ARCHIVE_BYTES)}`));
      const name = `${path}/${entry.path}`;
      const chunks: Buffer[] = [];
      const fits = entry.size <= MAX_FILE_BYTES;
      entry.on('data', (chunk) => fits && chunks.push(chunk));
      entry.on('end', () => {
        if (entry.type === 'Directory') return;
        visit(
          name,
          fits ? () => unpacked(name, Buffer.concat(chunks)) : refusal(`it is over ${formatSize(MAX_FILE_BYTES)}`),
        );
      });
    },
  });
  await pipeline(createReadStream(path), parser);
}
