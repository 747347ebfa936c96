import { spawnSync } from 'node:child_process';
import {
  chmodSync,
  chownSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readlinkSync,
  realpathSync,
  renameSync,
  rmSync,
  type Stats,
  statSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { codeOf, EnvironmentError, InputError, messageOf } from '../../shared/errors.ts';
import { printLines } from '../output/text.ts';
import { readUserText } from '../user-files.ts';

export interface SetupFlags {
  dryRun?: boolean;
  root?: string;
}

export interface SetupFile {
  path: string;
  text: string;
  /** One that others cannot read is a secret, and is never shown. */
  mode?: number;
}

export type SetupTarget = ReturnType<typeof openTarget>;

/** The machine, or the image of one, that `setup` changes. A dry run only says what it would do. */
export function openTarget({ dryRun = false, root }: SetupFlags) {
  const isLive = !dryRun && root === undefined;
  if (isLive && process.getuid?.() !== 0) throw new InputError('setup needs root; --dry-run shows what it would do');
  const at = (path: string) => join(root ?? '/', path);
  const read = (path: string): string | null => (existsSync(at(path)) ? readUserText(at(path)) : null);

  const linkOf = (path: string): string | null =>
    lstatSync(at(path), { throwIfNoEntry: false })?.isSymbolicLink() ? readlinkSync(at(path)) : null;

  /** A link stays a link, unless it leads out of an image into the machine that is building it. */
  function destinationOf(path: string): string {
    if (linkOf(path) === null) return at(path);
    const real = existsSync(at(path)) ? realpathSync(at(path)) : null;
    if (real && statSync(real).isFile() && real.startsWith(join(realpathSync(at('/')), '/'))) return real;
    throw new InputError(`${at(path)} is a link to ${linkOf(path)}, which is not a file under ${at('/')}`);
  }

  function write({ path, text, mode = 0o644 }: SetupFile): boolean {
    const existing = statSync(at(path), { throwIfNoEntry: false });
    // A site may narrow a file's mode, and give it a group.
    const isCurrent =
      existing &&
      (mode & 0o700) === (existing.mode & 0o700) &&
      (existing.mode & 0o007 & ~mode) === 0 &&
      read(path) === text;
    if (isCurrent) printLines([`unchanged ${at(path)}`]);
    else if (dryRun) {
      const shown = mode & 0o004 ? text.trimEnd().split('\n') : ['(a secret)'];
      printLines([`would write ${at(path)}`, ...shown.map((line) => `    ${line}`.trimEnd())]);
    } else {
      replace(destinationOf(path), text, mode, existing);
      printLines([`wrote ${at(path)}`]);
    }
    return !isCurrent;
  }

  return {
    isLive,
    at,
    read,
    linkOf,
    /** Returns whether any file changed. */
    write: (files: readonly SetupFile[]): boolean => files.map(write).includes(true),
    run(program: string, ...args: string[]): void {
      const line = [program, ...args].map(shellWord).join(' ');
      printLines([`${isLive ? 'running' : dryRun ? 'would run' : 'left to run:'} ${line}`]);
      if (!isLive) return;
      const { status, error, stderr } = spawnSync(program, args, { encoding: 'utf8' });
      if (status !== 0) throw new EnvironmentError(`${line} failed: ${error ? error.message : stderr.trim()}`);
    },
  };
}

function replace(path: string, text: string, mode: number, existing?: Stats): void {
  const umask = process.umask(0o022);
  // Hidden, since Slurm runs whatever it finds in a folder of hooks.
  const draft = join(dirname(path), `.${basename(path)}.new`);
  try {
    mkdirSync(dirname(path), { recursive: true });
    rmSync(draft, { force: true });
    writeFileSync(draft, text, { mode, flush: true });
    if (existing) {
      // The site's owner and mode stay, unless that mode shows a secret to everyone.
      if ((existing.mode & 0o007 & ~mode) === 0) chmodSync(draft, (mode & 0o700) | (existing.mode & 0o077));
      if (process.getuid?.() === 0) chownSync(draft, existing.uid, existing.gid);
    }
    renameSync(draft, path);
  } catch (error) {
    throw new EnvironmentError(`cannot write ${path}: ${codeOf(error) ?? messageOf(error)}`);
  } finally {
    process.umask(umask);
  }
}

export const shellWord = (text: string): string =>
  /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
