import { EnvironmentError, InputError } from '../../shared/errors.ts';
import { compressHostlist, expandHostlist } from '../../shared/hostlist.ts';
import { type Preview, previewSchema } from '../../shared/run-options.ts';
import { oneLine } from '../../shared/text.ts';
import { durationText } from '../../shared/units.ts';
import { type Client, clientFromEnvironment } from '../client.ts';
import { EXIT, type ExitCode, stopSignal } from '../exit.ts';
import { awaitRun, warnOfDiscards } from '../follow-run.ts';
import { printJson, printLines, table } from '../output/text.ts';
import { type RunFlags, readRunFlags } from '../run-options.ts';

interface Flags extends RunFlags {
  all?: boolean;
  dryRun?: boolean;
  detach?: boolean;
  rolling?: boolean;
  maxOut?: string;
  json?: boolean;
}

export async function run(hostlist: string | undefined, flags: Flags): Promise<ExitCode> {
  if ((hostlist === undefined) === !flags.all) throw new InputError('give either a hostlist or --all');
  const named = hostlist === undefined ? null : expandHostlist(hostlist);
  const options = readRunFlags(flags);
  const rolling = rollingOf(flags);
  const client = clientFromEnvironment();
  const nodes = named ?? (await client.nodes()).map(({ name }) => name);
  if (nodes.length === 0) throw new EnvironmentError('no agent has joined the server yet');

  if (flags.dryRun) return dryRun(client, { nodes, ...options }, flags);

  const signal = stopSignal();
  const started = await client.startRun({ nodes, ...options, ...rolling });
  warnOfDiscards(started);
  if (flags.detach) {
    if (flags.json) printJson(started);
    else printLines([started.id]);
    return EXIT.ok;
  }
  return awaitRun(client, started, signal, flags);
}

export async function retest(
  hostlist: string,
  flags: { plan: string; dryRun?: boolean; detach?: boolean; json?: boolean },
): Promise<ExitCode> {
  return run(hostlist, { ...flags, retest: true });
}

function rollingOf({ rolling, maxOut }: Flags): { rolling?: { maxOut?: number } } {
  if (maxOut === undefined) return rolling ? { rolling: {} } : {};
  if (!rolling) throw new InputError('--max-out goes with --rolling');
  if (!/^\d{1,6}$/.test(maxOut) || Number(maxOut) < 2)
    throw new InputError('--max-out needs a number of nodes, 2 or more');
  return { rolling: { maxOut: Number(maxOut) } };
}

/** Exits 0 when the run could measure everything, and otherwise 3. */
async function dryRun(client: Client, request: object, flags: { json?: boolean }): Promise<ExitCode> {
  const preview = await client.call('POST', '/v1/runs/preview', previewSchema, request);
  if (flags.json) printJson(preview);
  else printLines(previewLines(preview));
  return preview.missing.length + preview.unreachable.length > 0 ? EXIT.noVerdict : EXIT.ok;
}

function previewLines({ groups, missing, unreachable, borrowed, discards, estimateSeconds }: Preview): string[] {
  return [
    ...groups.flatMap(({ profile, hostlist, stages }) => [
      `${hostlist}, under ${profile ?? 'no profile'}:`,
      ...table(stages.map(({ check, seconds, summary }) => [check, durationText(seconds), oneLine(summary, 88)])).map(
        (line) => `  ${line}`,
      ),
      '',
    ]),
    ...missing.map(({ tool, hostlist, checks }) => `Missing on ${hostlist}: ${tool}, for ${checks.join(', ')}.`),
    ...(unreachable.length > 0 ? [`Unreachable: ${compressHostlist(unreachable)}.`] : []),
    ...(borrowed.length > 0 ? [`Borrowed as partners: ${compressHostlist(borrowed)}.`] : []),
    ...(discards ? [`It would discard ${discards}.`] : []),
    `About ${durationText(estimateSeconds)} if all is well. Nothing was run.`,
  ];
}
