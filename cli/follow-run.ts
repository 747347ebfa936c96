import { type Clock, sleep, systemClock } from '../shared/clock.ts';
import { EnvironmentError } from '../shared/errors.ts';
import type { Run } from '../shared/verdict.ts';
import type { Client } from './client.ts';
import type { ExitCode } from './exit.ts';
import { exitForRun } from './exit.ts';
import { createProgressLine } from './output/progress.ts';
import { retestLines } from './output/status.ts';
import { printJson, printLines } from './output/text.ts';
import { runLines } from './output/verdicts.ts';

const POLL_MS = 200;
/** A restarted server resumes its runs, so a short outage is waited out. */
const OUTAGE_MS = 30_000;

/** Shows a run's progress until it ends. The signal cancels it. */
export async function followRun(
  client: Client,
  started: Run,
  signal: AbortSignal,
  clock: Clock = systemClock,
): Promise<Run> {
  const line = createProgressLine(process.stderr, clock);
  let run = started;
  let lastAnswerMs = clock.monotonicMs();
  try {
    while (run.state === 'running') {
      if (run.progress) line.show(run.progress);
      await sleep(clock, POLL_MS, signal);
      try {
        run = await (signal.aborted ? client.cancel(run.id) : client.run(run.id));
        lastAnswerMs = clock.monotonicMs();
      } catch (error) {
        if (!(error instanceof EnvironmentError) || signal.aborted || clock.monotonicMs() - lastAnswerMs > OUTAGE_MS)
          throw error;
      }
    }
    return run;
  } finally {
    line.clear();
  }
}

/** Follows a run, prints its result, and gives the exit code. */
export async function awaitRun(client: Client, started: Run, signal: AbortSignal, json = false): Promise<ExitCode> {
  console.error(`Run ${started.id} has started. Ctrl-C cancels it.`);
  const ended = await followRun(client, started, signal);
  if (json) printJson(ended);
  else printLines([...runLines(ended), ...retestLines(ended.nodes)]);
  return exitForRun(ended);
}
