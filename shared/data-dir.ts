import {
  closeSync,
  constants,
  existsSync,
  mkdirSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { codeOf, EnvironmentError, InputError, messageOf } from './errors.ts';

export type DataDir = ReturnType<typeof openDataDir>;

/** A daemon's own state: keys, certificates and tokens. */
export function openDataDir(folder: string) {
  const path = (name: string) => join(folder, name);
  const guarded = <T>(work: () => T): T => {
    try {
      return work();
    } catch (error) {
      const code = codeOf(error);
      // A full disk is nobody's mistake, and a unit keeps trying after this kind of error.
      if (code === 'ENOSPC' || code === 'EDQUOT') throw new EnvironmentError(`the disk that holds ${folder} is full`);
      throw new InputError(`cannot use the data directory ${folder}: ${code ?? messageOf(error)}`);
    }
  };
  guarded(() => mkdirSync(folder, { recursive: true, mode: 0o700 }));

  return {
    path,
    read: (name: string): string | null =>
      guarded(() => (existsSync(path(name)) ? readFileSync(path(name), 'utf8') : null)),
    /** Whole or not at all, so that a crash never leaves half a key. */
    write(name: string, text: string, access: 'secret' | 'public'): void {
      guarded(() => {
        writeFileSync(path(`${name}.new`), text, { mode: access === 'secret' ? 0o600 : 0o644, flush: true });
        renameSync(path(`${name}.new`), path(name));
      });
    },

    /**
     * A file of one line that changes often, and need not outlast a crash. It is overwritten in place, which forces
     * nothing to the disk, and whatever follows the first line means nothing. With `inMemory`, a path on a tmpfs, only a link to it is kept here.
     */
    volatileLine(name: string, inMemory?: string): (line: string) => void {
      let isMade = false;
      return (line) =>
        guarded(() => {
          if (!isMade) {
            rmSync(path(name), { force: true });
            if (inMemory) symlinkSync(inMemory, path(name));
            isMade = true;
          }
          const file = openSync(path(name), constants.O_WRONLY | constants.O_CREAT, 0o644);
          try {
            writeFileSync(file, `${line}\n`);
          } finally {
            closeSync(file);
          }
        });
    },
  };
}
