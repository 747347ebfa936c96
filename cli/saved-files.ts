import { createReadStream, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline as pipe, Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { Parser } from 'tar';
import { naturalOrder } from '../shared/collections.ts';
import { formatSize, GiB, KiB } from '../shared/units.ts';

const MAX_FILES = 20_000;
/** Of a file or an archive, unpacked. */
const MAX_BYTES = 64 * GiB;
const CHUNK_BYTES = 64 * KiB;

/** Reading `chunks` throws if that file cannot be read. */
type Visit = (name: string, chunks: AsyncIterable<Buffer>) => Promise<void>;

const tooLarge = () => new Error(`it is over ${formatSize(MAX_BYTES)}`);

async function* unpacked(name: string, open: () => AsyncIterable<Buffer>): AsyncIterable<Buffer> {
  // A failure of either stream is thrown by the loop.
  const chunks = /\.gz$/i.test(name)
    ? pipe(Readable.from(open()), createGunzip({ chunkSize: CHUNK_BYTES }), () => {})
    : open();
  let totalBytes = 0;
  for await (const chunk of chunks) {
    totalBytes += chunk.length;
    if (totalBytes > MAX_BYTES) throw tooLarge();
    yield chunk;
  }
}

const refusal = (name: string, cause: string) =>
  unpacked(name, () => {
    throw new Error(cause);
  });

/** Visits a file, or each file of a folder or an archive. Nothing is written to disk, and no link within is followed. */
export async function visitSaved(path: string, visit: Visit): Promise<void> {
  const stats = statSync(path);
  if (stats.size > MAX_BYTES) throw tooLarge();
  if (!stats.isDirectory()) {
    if (/\.(?:tar|tar\.gz|tgz)$/i.test(path)) return visitArchive(path, visit);
    return visit(
      path,
      unpacked(path, () => createReadStream(path, { highWaterMark: CHUNK_BYTES })),
    );
  }

  const files: string[] = [];
  for (const folders = [path]; folders.length > 0 && files.length <= MAX_FILES; ) {
    const folder = folders.pop() ?? path;
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      const name = join(folder, entry.name);
      if (entry.isDirectory() || entry.isFile()) (entry.isFile() ? files : folders).push(name);
      else await visit(name, refusal(name, 'it is not a plain file'));
    }
  }
  if (files.length > MAX_FILES) throw new Error(`it holds over ${MAX_FILES} files`);
  for (const file of files.sort(naturalOrder))
    await visitSaved(file, visit).catch((error: Error) => visit(file, refusal(file, error.message)));
}

async function visitArchive(path: string, visit: Visit): Promise<void> {
  const seen = { files: 0, bytes: 0 };
  let visited = Promise.resolve();
  const parser: Parser = new Parser({
    strict: true,
    onReadEntry(entry) {
      seen.bytes += entry.size;
      if (++seen.files > MAX_FILES || seen.bytes > MAX_BYTES)
        return parser.abort(new Error(`it holds over ${MAX_FILES} files or ${formatSize(MAX_BYTES)}`));
      const name = `${path}/${entry.path}`;
      if (entry.type === 'Directory') return void entry.resume();
      // The parser waits until the entry has been read, also the part that the visit left.
      visited = visited
        .then(() =>
          visit(
            name,
            unpacked(name, () => entry),
          ),
        )
        .then(() => void entry.resume());
    },
  });
  await pipeline(createReadStream(path), parser);
  await visited;
}
