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
