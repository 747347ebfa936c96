import { judgedRunSchema, runDiffSchema } from '../../shared/reports.ts';
import { plural } from '../../shared/text.ts';
import { parsePositive } from '../arguments.ts';
import { clientFromEnvironment, conflictIsNoVerdict, runPath } from '../client.ts';
import type { ExitCode } from '../exit.ts';
import { EXIT, exitForRun } from '../exit.ts';
import { loadProfile } from '../load-profile.ts';
import { diffLines, statusChangeLines } from '../output/diff.ts';
import { printJson, printLines } from '../output/text.ts';
import { runLines } from '../output/verdicts.ts';

export async function judge(run: string, flags: { profile: string; json?: boolean }): Promise<ExitCode> {
  const body = { profile: loadProfile(flags.profile) };
  const judged = await clientFromEnvironment()
    .call.slowly('POST', `${runPath(run)}/judge`, judgedRunSchema, body)
    .catch(conflictIsNoVerdict);
  if (flags.json) printJson(judged);
  else {
    const count = plural(judged.changes.length, 'verdict');
    printLines([
      ...runLines(judged),
      '',
      `Under ${judged.judgedUnder}, ${count} would change. Nothing was stored.`,
      ...statusChangeLines(judged.changes),
    ]);
  }
  return exitForRun(judged);
}

/** Exits 0 whatever it finds: a change is no verdict. */
export async function diff(
  run: string,
  later: string,
  flags: { threshold?: string; json?: boolean },
): Promise<ExitCode> {
  const query =
    flags.threshold === undefined
      ? ''
      : `?threshold=${parsePositive('--threshold', flags.threshold.replace(/%$/, ''), '5')}`;
  const changes = await clientFromEnvironment()
    .call.slowly('GET', `${runPath(run)}/diff/${encodeURIComponent(later)}${query}`, runDiffSchema)
    .catch(conflictIsNoVerdict);
  if (flags.json) printJson(changes);
  else printLines(diffLines(changes));
  return EXIT.ok;
}
