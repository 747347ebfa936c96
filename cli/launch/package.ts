import { createReadStream, existsSync, mkdirSync, statSync, symlinkSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { create } from 'tar';
import { InputError } from '../../shared/errors.ts';
import { libraryFolders, manifestOf, NEEDED_AT_RUN_TIME } from '../../shared/libraries.ts';
import { packageFile } from '../../shared/package-files.ts';

/** As `uname -m` and as Node name them. */
const ARCHITECTURES: Record<string, string> = { x86_64: 'x64', aarch64: 'arm64' };

export interface Parcel {
  bytes: number;
  open(): NodeJS.ReadableStream;
}

/** Gives the package for a node's CPU: one that the user named, or else this very copy, packed once. */
export function createPackages(named: readonly string[], scratch: string) {
  const files = new Map(
    named.map((file) => {
      const arch = /^gpugate-.*-linux-(\w+)\.tar\.gz$/.exec(file.replace(/.*\//, ''))?.[1];
      if (!arch || !existsSync(file))
        throw new InputError(`--package needs a file such as gpugate-agent-VERSION-linux-arm64.tar.gz, not ${file}`);
      return [arch, Promise.resolve(file)];
    }),
  );
  return async (machine: string): Promise<Parcel> => {
    const arch = ARCHITECTURES[machine] ?? machine;
    if (arch === process.arch && !files.has(arch)) files.set(arch, packOwn(scratch));
    const file = await files.get(arch);
    if (!file) throw new Error(`it is ${arch}, and this gpugate is ${process.arch}: give its package with --package`);
    return { bytes: statSync(file).size, open: () => createReadStream(file) };
  };
}

/** In the layout of the packages that `npm run package` makes. */
async function packOwn(scratch: string): Promise<string> {
  const home = resolve(packageFile(''));
  const stage = join(scratch, 'gpugate');
  function link(from: string, to: string): void {
    mkdirSync(dirname(join(stage, to)), { recursive: true });
    symlinkSync(from, join(stage, to));
  }
  link(process.execPath, 'runtime/node');
  for (const path of ['package.json', 'dist', 'proto', 'agent/training/train.py']) link(join(home, path), path);
  const names = Object.keys(manifestOf(home).dependencies).filter((name) => name !== 'better-sqlite3');
  // A package that stands alone lists no library, and holds only those that it needs.
  if (names.length === 0) link(join(home, 'node_modules'), 'node_modules');
  const folders = libraryFolders(names, home);
  for (const folder of folders)
    if (!folders.some((outer) => folder.startsWith(`${outer}/`)))
      link(folder, folder.slice(folder.lastIndexOf('node_modules/')));

  const file = join(scratch, 'gpugate.tar.gz');
  const filter = (path: string) =>
    !path.includes('/node_modules/') || NEEDED_AT_RUN_TIME.test(path) || statSync(join(scratch, path)).isDirectory();
  await create({ file, cwd: scratch, follow: true, portable: true, gzip: { level: 1 }, filter }, ['gpugate']);
  return file;
}
