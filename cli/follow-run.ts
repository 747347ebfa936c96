import { z } from 'zod';
import { type Clock, sleep, systemClock } from '../shared/clock.ts';
import { EnvironmentError, messageOf } from '../shared/errors.ts';
import type { Run } from '../shared/verdict.ts';
import type { Client } from './client.ts';
import { type ExitCode, exitForRun } from './exit.ts';
import { createProgressLine } from './output/progress.ts';
import { retestLines } from './output/status.ts';
import { printJson, printLines, rangeLines } from './output/text.ts';
import { runLines } from './output/verdicts.ts';

const POLL_MS = 200;
/** A restarted server resumes its runs, so a short outage is waited out. */
const OUTAGE_MS = 30_000;

export function warnOfDiscards({ discards, id }: Run): void {
  if (discards)
    console.error(
      `gpugate: when it ends, this run discards ${discards}. To keep that, cancel it: gpugate cancel ${id}`,
    );
}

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

const figuresSchema = z.object({
  measures: z.array(
    z.object({ title: z.string(), unit: z.string(), values: z.record(z.string(), z.record(z.string(), z.number())) }),
  ),
  allNodes: z.array(
    z.object({
      nodeCount: z.int(),
      group: z.object({ count: z.int() }).optional(),
      label: z.string().nullable(),
      busbwGBps: z.number().nullable(),
    }),
  ),
});

/** Over all nodes, ports and GPUs, as the run's report has them. */
async function figureLines(client: Client, { id }: Run): Promise<string[]> {
  const { measures, allNodes } = await client.call('GET', `/v1/runs/${id}/report?format=json`, figuresSchema);
  return rangeLines('MEASURED', [
    ...measures.flatMap(({ title: label, unit, values }) =>
      Object.values(values).flatMap((byPart) => Object.values(byPart).map((value) => ({ label, value, unit }))),
    ),
    ...allNodes.flatMap(({ nodeCount, group, label, busbwGBps: value }) => {
      const who = group ? `all nodes in ${group.count} groups` : `${nodeCount} nodes together`;
      return value === null ? [] : { label: `${who}: ${label}`, value, unit: 'GB/s' };
    }),
  ]);
}

/** Follows a run, prints its result, and gives the exit code. A run of only some benchmarks is made for their figures. */
export async function awaitRun(
  client: Client,
  started: Run,
  signal: AbortSignal,
  { json, only }: { json?: boolean; only?: unknown },
): Promise<ExitCode> {
  console.error(`Run ${started.id} has started. Ctrl-C cancels it.`);
  const ended = await followRun(client, started, signal);
  if (json) {
    printJson(ended);
    return exitForRun(ended);
  }
  const unread = (error: unknown) => [`The figures cannot be read: ${messageOf(error)}`, ''];
  const figures = only ? await figureLines(client, ended).catch(unread) : [];
  const isPartial = only && ended.nodes.some(({ status }) => status === 'inconclusive');
  const note = isPartial ? ['', 'A pass needs every check that the profile requires: run again without --only.'] : [];
  printLines([...figures, ...runLines(ended), ...note, ...retestLines(ended.nodes)]);
  return exitForRun(ended);
}
