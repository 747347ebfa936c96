import type { HostFiles } from '../agent/host/host.ts';
import { unique } from '../shared/collections.ts';

export interface Tree {
  files: Record<string, string>;
  /** Where a folder really is. */
  links: Record<string, string>;
}

/** A file tree held in memory. */
export function createSimFiles({ files, links }: Tree): HostFiles {
  const missing = (path: string) => ({ error: { cause: 'missing' as const, message: `${path} does not exist` } });
  const paths = Object.keys(files);
  return {
    async read(path) {
      const text = files[path];
      return text === undefined ? missing(path) : { value: Buffer.from(`${text}\n`) };
    },
    freeBytes: async () => ({ value: 2 ** 40 }),
    async list(folder) {
      const prefix = `${folder}/`;
      const names = paths
        .filter((path) => path.startsWith(prefix))
        .map((path) => path.slice(prefix.length).split('/', 1)[0] ?? '');
      return names.length === 0 ? missing(folder) : { value: unique(names).sort() };
    },
    async resolve(path) {
      const target = links[path];
      return target === undefined ? missing(path) : { value: target };
    },
  };
}
