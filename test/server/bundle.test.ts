import { X509Certificate } from 'node:crypto';
import { createWriteStream, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { extract } from 'tar';
import { expect, test } from 'vitest';
import { checkBundle } from '../../cli/bundle/check.ts';
import { readBundle } from '../../cli/bundle/read.ts';
import { openAuthority } from '../../server/auth/authority.ts';
import { type BundleFile, writeBundle } from '../../server/report/bundle.ts';
import { systemClock } from '../../shared/clock.ts';
import { range } from '../../shared/collections.ts';
import { openDataDir } from '../../shared/data-dir.ts';
import { scratchDir } from '../support/scratch.ts';

const LONG_PATH = `runs/20260101-00000001/raw/${'n'.repeat(63)}/${'k'.repeat(110)}.txt`;
const HEAD = { title: 'Run 1', accepted: false, simulated: true, signedAt: '2026-01-01T00:00:00.000Z' };

async function bundled(signerOf = (authority) => authority.issueSigner()) {
  const dir = scratchDir();
  const authority = await openAuthority(openDataDir(join(dir, 'server')), systemClock);
  const file = join(dir, 'bundle.tar.gz');
  const files: BundleFile[] = [
    ['report.html', 'refused'],
    ['empty.txt', ''],
    [LONG_PATH, 'raw'],
  ];
  await writeBundle(files, { folder: 'b', head: HEAD, signer: await signerOf(authority) }, createWriteStream(file));
  const problemsIn = async (path, caPem = authority.caPem) =>
    checkBundle(await readBundle(path), new X509Certificate(caPem)).problems;
  return { dir, file, problemsIn, caPem: authority.caPem };
}

test('[long] a change to any one byte of a bundle is caught, and so is a byte more or less', async () => {
  const { file, problemsIn } = await bundled();
  expect(await problemsIn(file)).toEqual([]);
  const bytes = readFileSync(file);
  const changes = range(bytes.length).map((at) => Buffer.from(bytes).fill(bytes[at] ^ (1 << (at % 8)), at, at + 1));
  const missed = [];
  for (const [at, changed] of [...changes, bytes.subarray(0, -1), Buffer.concat([bytes, Buffer.alloc(1)])].entries()) {
    writeFileSync(file, changed);
    if ((await problemsIn(file)).length === 0) missed.push(at);
  }
  expect(missed).toEqual([]);
});

test('an unpacked bundle verifies, and each change to it is named', async () => {
  const { dir, file, problemsIn } = await bundled();
  await extract({ file, cwd: dir });
  const folder = join(dir, 'b');
  expect(await problemsIn(folder)).toEqual([]);

  writeFileSync(join(folder, 'report.html'), 'accepted');
  writeFileSync(join(folder, 'extra.txt'), '');
  rmSync(join(folder, LONG_PATH));
  expect(await problemsIn(folder)).toEqual([
    'report.html has changed',
    `${LONG_PATH} is missing`,
    'extra.txt was added',
  ]);

  const manifest = join(folder, 'manifest.json');
  writeFileSync(manifest, readFileSync(manifest, 'utf8').replace('"accepted": false', '"accepted": true'));
  expect(await problemsIn(folder)).toEqual(['manifest.json is not the one that was signed']);
});

test("only a signing certificate of the given CA counts, and not one like an agent's", async () => {
  const [own, other] = [await bundled(), await bundled((authority) => authority.issueHttps(['gpu0001']))];
  expect(await own.problemsIn(own.file, other.caPem)).toEqual(['it was not signed by the server that has this CA']);
  expect(await other.problemsIn(other.file)).toEqual(['it was signed with a certificate that may not sign bundles']);
});

test('what is no bundle at all is a mistake of the caller', async () => {
  const dir = scratchDir();
  writeFileSync(join(dir, 'report.html'), '<html>');
  await expect(readBundle(join(dir, 'report.html'))).rejects.toThrow('is not a bundle');
  await expect(readBundle(dir)).rejects.toThrow('has no manifest.json');
  await expect(readBundle(join(dir, 'none'))).rejects.toThrow('there is no such file');
});
