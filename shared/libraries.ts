import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { required } from './errors.ts';

// Which of npm's libraries, and which of their files, a copy of gpugate needs.

/** Dependencies that only install scripts, compilers and command-line tools use. */
const UNUSED = /^(@types\/|prebuild-install$|yargs$)/;
export const NEEDED_AT_RUN_TIME = /\.([cm]?js|json|proto|node)$/;

const manifestSchema = z.object({
  name: z.string(),
  version: z.string(),
  license: z.string().catch('see its files'),
  dependencies: z.record(z.string(), z.string()).default({}),
  optionalDependencies: z.record(z.string(), z.string()).default({}),
  peerDependencies: z.record(z.string(), z.string()).default({}),
});

export const manifestOf = (folder: string) =>
  manifestSchema.parse(JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')));

/** As Node looks for it: beside the one that asks, and then further up. */
function find(name: string, from: string): string | null {
  const folder = join(from, 'node_modules', name);
  return existsSync(folder) ? folder : from === dirname(from) ? null : find(name, dirname(from));
}

/** The folders of these libraries, and of all that they depend on, as `from` finds them. */
export function libraryFolders(names: readonly string[], from: string): string[] {
  const folders = new Set(names.map((name) => required(find(name, from), name)));
  for (const folder of folders) {
    const { dependencies, optionalDependencies, peerDependencies } = manifestOf(folder);
    const wanted = Object.keys({ ...dependencies, ...optionalDependencies, ...peerDependencies });
    for (const name of wanted.filter((each) => !UNUSED.test(each))) {
      const found = find(name, folder);
      if (found || (name in dependencies && !(name in optionalDependencies))) folders.add(required(found, name));
    }
  }
  return [...folders];
}
