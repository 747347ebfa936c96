import { createHash, createSign, sign } from 'node:crypto';
import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { Header, Pax } from 'tar';
import {
  MANIFEST_FILE,
  type Manifest,
  SEAL_ENCODING,
  SIGNATURE_FILE,
  SIGNER_FILE,
  sealOf,
} from '../../shared/bundle.ts';
import { sum } from '../../shared/stats.ts';
import { KiB, MiB } from '../../shared/units.ts';
import type { KeyAndCertificate } from '../auth/authority.ts';

const BLOCK_BYTES = 512;
/** zlib costs a trip to another thread for each write, and most files are small. */
const BATCH_BYTES = MiB;

export type BundleFile = [path: string, content: string | Buffer];

export interface BundleOptions {
  folder: string;
  head: Omit<Manifest, 'format' | 'files'>;
  signer: KeyAndCertificate;
}

/** Streams the files into a signed and sealed .tar.gz, holding one at a time. */
export async function writeBundle(
  files: Iterable<BundleFile>,
  { folder, head, signer }: BundleOptions,
  output: Writable,
): Promise<void> {
  const mtime = new Date(head.signedAt);

  function* withManifest(): Generator<BundleFile> {
    const hashes: Manifest['files'] = {};
    for (const [path, content] of files) {
      hashes[path] = createHash('sha256').update(content).digest('hex');
      yield [path, content];
    }
    const manifest: Manifest = { format: 'gpugate-bundle-1', ...head, files: hashes };
    const text = Buffer.from(`${JSON.stringify(manifest, null, 1)}\n`);
    yield [MANIFEST_FILE, text];
    yield [SIGNATURE_FILE, sign('sha256', text, signer.keyPem)];
    yield [SIGNER_FILE, signer.certificatePem];
  }

  function* archive(): Generator<Buffer> {
    let batch: Buffer[] = [];
    let batchBytes = 0;
    for (const [path, content] of withManifest()) {
      const entry = entryOf(`${folder}/${path}`, typeof content === 'string' ? Buffer.from(content) : content, mtime);
      batch.push(...entry);
      batchBytes += sum(entry.map(({ length }) => length));
      if (batchBytes < BATCH_BYTES) continue;
      yield Buffer.concat(batch);
      [batch, batchBytes] = [[], 0];
    }
    yield Buffer.concat([...batch, Buffer.alloc(2 * BLOCK_BYTES)]);
  }

  async function* sealed(compressed: AsyncIterable<Buffer>) {
    const seal = createSign('sha256');
    for await (const chunk of compressed) {
      seal.update(chunk);
      yield chunk;
    }
    yield sealOf(seal.sign({ key: signer.keyPem, dsaEncoding: SEAL_ENCODING }));
  }

  await pipeline(archive, createGzip({ chunkSize: 256 * KiB }), sealed, output);
}

function entryOf(path: string, content: Buffer, mtime: Date): Buffer[] {
  const block = Buffer.alloc(BLOCK_BYTES);
  const needsPax = new Header({ path, type: 'File', mode: 0o644, uid: 0, gid: 0, size: content.length, mtime }).encode(
    block,
  );
  const padding = Buffer.alloc((BLOCK_BYTES - (content.length % BLOCK_BYTES)) % BLOCK_BYTES);
  return [...(needsPax ? [new Pax({ path }).encode()] : []), block, content, padding];
}
