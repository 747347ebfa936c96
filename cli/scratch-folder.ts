import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** For keys and results that last only as long as the command. */
export function scratchFolder(command: string): string {
  const folder = mkdtempSync(join(tmpdir(), `gpugate-${command}-`));
  process.once('exit', () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
