import { cpSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join, relative } from 'node:path';
import { unique } from '../../shared/collections.ts';
import { libraryFolders, manifestOf, NEEDED_AT_RUN_TIME } from '../../shared/libraries.ts';

const LEFT_BEHIND = /(^|\/)(node_modules|deps|obj|obj\.target|musl_\w+|test_extension\.node)(\/|$)/;

/** Copies the libraries, and all that they depend on, from under `top` to the same places under `home`. Returns their folders. */
export function copyLibraries(names: readonly string[], top: string, home: string): string[] {
  const folders = libraryFolders(names, top);
  for (const folder of folders) {
    for (const file of readdirSync(folder, { recursive: true, encoding: 'utf8' })) {
      if (NEEDED_AT_RUN_TIME.test(file) && !LEFT_BEHIND.test(file) && statSync(join(folder, file)).isFile())
        cpSync(join(folder, file), join(home, relative(top, folder), file), { dereference: true });
    }
  }
  return folders;
}

export function licencesOf(folders: readonly string[]): string {
  const notices = folders.map((folder) => {
    const { name, version, license } = manifestOf(folder);
    const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice|copying)/i.test(file));
    return [`${name} ${version} (${license})`, ...files.map((file) => readFileSync(join(folder, file), 'utf8'))].join(
      '\n\n',
    );
  });
  return `${unique(notices)
    .sort()
    .join(`\n\n${'-'.repeat(78)}\n\n`)}\n`;
}
