import { z } from 'zod';
import type { DaemonOptions } from '../../agent/daemon.ts';
import { runAgentDaemon } from '../../agent/daemon.ts';
import { sleep, systemClock } from '../../shared/clock.ts';
import { EnvironmentError } from '../../shared/errors.ts';
import type { Run } from '../../shared/verdict.ts';
import type { Client } from '../client.ts';
import type { ExitCode } from '../exit.ts';
import { exitForRun } from '../exit.ts';
import { followRun } from '../follow-run.ts';
import { printJson, printLines, rangeLines } from '../output/text.ts';
import { runLines } from '../output/verdicts.ts';
import type { RunFlags } from '../run-options.ts';
import { daemonLog } from '../settings.ts';
import { type NodeFlags, thisNode } from '../this-node.ts';

const POLL_MS = 200;

export interface PairFlags extends NodeFlags, RunFlags {
  listen?: string;
  json?: boolean;
}

/** Its --listen is not the agent's setting, which must have a port. */
export const pairedNode = ({ name, hostRoot, config }: PairFlags) => thisNode({ name, hostRoot, config });

/** Runs the work beside an agent for this machine, which ends with it. */
export async function withAgent<T>(options: Omit<DaemonOptions, 'log' | 'signal'>, work: () => Promise<T>): Promise<T> {
  const stop = new AbortController();
  const agent = runAgentDaemon({ ...options, log: daemonLog('warn'), signal: stop.signal });
  try {
    return await Promise.race([work(), agent.then(() => Promise.reject(new EnvironmentError('the agent stopped')))]);
  } finally {
    stop.abort();
    await agent.catch(() => {});
  }
}

/** The first answer that is not undefined. */
export async function waitFor<T>(signal: AbortSignal, ask: () => Promise<T | undefined>): Promise<T> {
  for (;;) {
    if (signal.aborted) throw new EnvironmentError('stopped before there was a verdict');
    const answer = await ask();
    if (answer !== undefined) return answer;
    await sleep(systemClock, POLL_MS, signal);
  }
}

const attemptsSchema = z.object({
  attempts: z.array(
    z.object({
      nodes: z.array(z.string()),
      values: z.array(z.object({ label: z.string(), value: z.number(), unit: z.string() })),
    }),
  ),
});

/** Follows the run, and prints what the two measured together and the verdict. */
export async function finishPair(
  client: Client,
  started: Run,
  signal: AbortSignal,
  { json }: PairFlags,
): Promise<ExitCode> {
  const run = await followRun(client, started, signal);
  const { attempts } = await client.call('GET', `/v1/runs/${run.id}/attempts`, attemptsSchema);
  const together = attempts.flatMap(({ nodes, values }) => (nodes.length > 1 ? values : []));
  if (json) printJson(run);
  else printLines([...rangeLines('BETWEEN THEM', together), ...runLines(run)]);
  return exitForRun(run);
}
