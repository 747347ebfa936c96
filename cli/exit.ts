import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { NodeVerdict, Run } from '../shared/verdict.ts';

export const EXIT = { ok: 0, failed: 1, usage: 2, noVerdict: 3 } as const;
export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

export function exitForNodes(nodes: readonly NodeVerdict[]): ExitCode {
  if (nodes.some(({ status }) => status === 'fail')) return EXIT.failed;
  return nodes.length > 0 && nodes.every(({ accepted }) => accepted) ? EXIT.ok : EXIT.noVerdict;
}

export function exitForRun(run: Run): ExitCode {
  if (run.accepted) return EXIT.ok;
  return exitForNodes(run.nodes) === EXIT.failed ? EXIT.failed : EXIT.noVerdict;
}

/** Aborts at Ctrl-C or SIGTERM, for an orderly end. A second one ends the process at once. */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  const stop = () => (controller.signal.aborted ? process.exit(EXIT.noVerdict) : controller.abort());
  process.on('SIGINT', stop).on('SIGTERM', stop);
  return controller.signal;
}

export function stopped(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => (signal.aborted ? resolve() : signal.addEventListener('abort', () => resolve())));
}

/** For keys and results that last only as long as the command. */
export function scratchFolder(command: string): string {
  const folder = mkdtempSync(join(tmpdir(), `gpugate-${command}-`));
  process.once('exit', () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
