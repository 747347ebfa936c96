import { createHash, createVerify, type KeyObject } from 'node:crypto';
import { createReadStream, existsSync, lstatSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { Parser } from 'tar';
import {
  MANIFEST_FILE,
  SEAL_BYTES,
  SEAL_ENCODING,
  SIGNATURE_FILE,
  SIGNER_FILE,
  signatureIn,
} from '../../shared/bundle.ts';
import { codeOf, InputError, messageOf } from '../../shared/errors.ts';
import { KiB, MiB } from '../../shared/units.ts';

const SIGNED_FILES = [MANIFEST_FILE, SIGNATURE_FILE, SIGNER_FILE];
const MAX_MANIFEST_BYTES = 256 * MiB;

export interface BundleContents {
  /** By path in the bundle's folder. */
  hashes: Map<string, string>;
  /** The manifest, its signature and the signer's certificate. */
  signed: Map<string, Buffer>;
  problems: string[];
  /** Only an archive has a seal. */
  isSealedBy?(key: KeyObject): boolean;
}

/** Hashes every file of an archive or of an unpacked folder. Nothing is written to disk. */
export async function readBundle(path: string): Promise<BundleContents> {
  const contents: BundleContents = { hashes: new Map(), signed: new Map(), problems: [] };
  try {
    const stats = statSync(path);
    if (stats.isDirectory()) await readFolder(path, contents);
    else await readArchive(path, stats.size, contents);
  } catch (error) {
    const causes: Record<string, string> = { ENOENT: 'there is no such file', EACCES: 'permission denied' };
    throw error instanceof InputError
      ? error
      : new InputError(`cannot read ${path}: ${causes[codeOf(error) ?? ''] ?? messageOf(error)}`);
  }
  return contents;
}

function fileReader(name: string, { hashes, signed, problems }: BundleContents) {
  const hash = createHash('sha256');
  const kept: Buffer[] = [];
  let bytes = 0;
  return {
    add(chunk: Buffer): void {
      hash.update(chunk);
      bytes += chunk.length;
      if (SIGNED_FILES.includes(name) && bytes <= MAX_MANIFEST_BYTES) kept.push(chunk);
    },
    end(): void {
      if (hashes.has(name) || signed.has(name)) problems.push(`${name} is in it twice`);
      if (SIGNED_FILES.includes(name)) signed.set(name, Buffer.concat(kept));
      else hashes.set(name, hash.digest('hex'));
    },
  };
}

async function readFolder(folder: string, contents: BundleContents): Promise<void> {
  if (!existsSync(join(folder, MANIFEST_FILE)))
    throw new InputError(`${folder} is not an unpacked bundle: it has no ${MANIFEST_FILE}`);
  for (const name of readdirSync(folder, { recursive: true, encoding: 'utf8' })) {
    const stats = lstatSync(join(folder, name));
    if (stats.isDirectory()) continue;
    if (!stats.isFile()) {
      contents.problems.push(`${name} is not a plain file`);
      continue;
    }
    const reader = fileReader(name, contents);
    reader.add(readFileSync(join(folder, name)));
    reader.end();
  }
}

async function readArchive(file: string, sizeBytes: number, contents: BundleContents): Promise<void> {
  const bodyBytes = Math.max(0, sizeBytes - SEAL_BYTES);
  const signature = signatureIn(await buffer(createReadStream(file, { start: bodyBytes })));
  const isGzip = (await buffer(createReadStream(file, { end: 1 }))).equals(Buffer.from([0x1f, 0x8b]));
  if (!signature && !isGzip)
    throw new InputError(`${file} is not a bundle; \`gpugate report --format bundle\` makes one`);

  const seal = createVerify('sha256');
  if (bodyBytes > 0) for await (const chunk of createReadStream(file, { end: bodyBytes - 1 })) seal.update(chunk);
  contents.isSealedBy = (key) => signature !== null && seal.verify({ key, dsaEncoding: SEAL_ENCODING }, signature);

  const parser = new Parser({
    onwarn: (_code, message) => contents.problems.push(`the archive is damaged: ${message}`),
    onReadEntry(entry) {
      if (entry.type === 'Directory') return void entry.resume();
      const reader = fileReader(entry.path.replace(/^[^/]*\//, ''), contents);
      entry.on('data', reader.add).on('end', reader.end);
    },
  });
  parser.on('error', (error) => contents.problems.push(`the archive is damaged: ${messageOf(error)}`));
  try {
    await pipeline(createReadStream(file), createGunzip({ chunkSize: 256 * KiB }), async (chunks) => {
      // Each entry is read as it comes, so the parser holds nothing back.
      for await (const chunk of chunks) parser.write(chunk);
      parser.end();
    });
  } catch (error) {
    contents.problems.push(`the archive is damaged: ${messageOf(error)}`);
  }
}
