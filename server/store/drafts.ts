import { lstatSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { EnvironmentError, InputError } from '../../shared/errors.ts';
import { lockDataDir } from './store.ts';

// The private folders in which a backup or a restore is made, on the file system where its result belongs.

const PREFIXES = { backup: '.gpugate-draft-', restore: '.gpugate-restore-' };
type Kind = keyof typeof PREFIXES;

export const draftsIn = (parent: string, kind: Kind): string[] =>
  readdirSync(parent)
    .filter((name) => name.startsWith(PREFIXES[kind]))
    .map((name) => join(parent, name));

const lock = (draft: string) => lockDataDir(join(draft, 'lock'), draft);

export const removeDraft = (draft: string): void => rmSync(draft, { recursive: true, force: true });

/** Whether it is this user's, and its process has gone. */
export function isAbandoned(draft: string): boolean {
  const stats = lstatSync(draft, { throwIfNoEntry: false });
  if (!stats?.isDirectory() || stats.uid !== process.getuid?.()) return false;
  try {
    lock(draft)();
    return true;
  } catch (error) {
    if (error instanceof EnvironmentError) return false;
    throw error;
  }
}

export async function withDraft<T>(parent: string, kind: Kind, work: (draft: string) => Promise<T>): Promise<T> {
  const draft = mkdtempSync(join(parent, PREFIXES[kind]));
  let unlock = () => {};
  try {
    unlock = lock(draft);
    return await work(draft);
  } finally {
    unlock();
    removeDraft(draft);
  }
}

/** A restore's draft goes last of all, so while it is there the folder is not whole, however it looks. */
export function assertNotHalfRestored(dataDir: string): void {
  if (draftsIn(dataDir, 'restore').length > 0)
    throw new InputError(
      `a restore into ${dataDir} has not finished; if it was cut short, run \`gpugate restore\` again`,
    );
}
