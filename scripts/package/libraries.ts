import { cpSync, existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { z } from 'zod';
import { unique } from '../../shared/collections.ts';
import { required } from '../../shared/errors.ts';

/** Dependencies that only install scripts, compilers and command-line tools use. */
const UNUSED = /^(@types\/|prebuild-install$|yargs$)/;
const NEEDED_AT_RUN_TIME = /\.([cm]?js|json|proto|node)$/;
const LEFT_BEHIND = /(^|\/)(node_modules|deps|obj|obj\.target|musl_\w+|test_extension\.node)(\/|$)/;

const manifestSchema = z.object({
  name: z.string(),
  version: z.string(),
  license: z.string().catch('see its files'),
  dependencies: z.record(z.string(), z.string()).default({}),
  optionalDependencies: z.record(z.string(), z.string()).default({}),
});

const manifestOf = (folder: string) =>
  manifestSchema.parse(JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')));

/** As Node looks for it: beside the one that asks, and then further up. */
function find(name: string, from: string, top: string): string | null {
  const folder = join(from, 'node_modules', name);
  return existsSync(folder) ? folder : from === top ? null : find(name, dirname(from), top);
}

/** Copies the libraries, and all that they depend on, from under `top` to the same places under `home`. Returns their folders. */
export function copyLibraries(names: readonly string[], top: string, home: string): string[] {
  const folders = new Set(names.map((name) => required(find(name, top, top), name)));
  for (const folder of folders) {
    const { dependencies, optionalDependencies } = manifestOf(folder);
    for (const name of Object.keys({ ...dependencies, ...optionalDependencies }).filter((each) => !UNUSED.test(each))) {
      const found = find(name, folder, top);
      if (found || !(name in optionalDependencies)) folders.add(required(found, name));
    }
    for (const file of readdirSync(folder, { recursive: true, encoding: 'utf8' })) {
      if (NEEDED_AT_RUN_TIME.test(file) && !LEFT_BEHIND.test(file) && statSync(join(folder, file)).isFile())
        cpSync(join(folder, file), join(home, relative(top, folder), file), { dereference: true });
    }
  }
  return [...folders];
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
