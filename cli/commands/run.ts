import { EnvironmentError, InputError } from '../../shared/errors.ts';
import { expandHostlist } from '../../shared/hostlist.ts';
import { clientFromEnvironment } from '../client.ts';
import { dryRun } from '../dry-run.ts';
import { EXIT, type ExitCode, exitForRun } from '../exit.ts';
import { followRun } from '../follow-run.ts';
import { printJson, printLines } from '../output/text.ts';
import { runLines } from '../output/verdicts.ts';
import type { RunFlags } from '../run-options.ts';
import { readRunFlags } from '../run-options.ts';
import { stopSignal } from '../signals.ts';

interface Flags extends RunFlags {
  all?: boolean;
  dryRun?: boolean;
  detach?: boolean;
  json?: boolean;
}

export async function run(hostlist: string | undefined, flags: Flags): Promise<ExitCode> {
  if ((hostlist === undefined) === !flags.all) throw new InputError('give either a hostlist or --all');
  const named = hostlist === undefined ? null : expandHostlist(hostlist);
  const options = readRunFlags(flags);
  const client = clientFromEnvironment();
  const nodes = named ?? (await client.nodes()).map(({ name }) => name);
  if (nodes.length === 0) throw new EnvironmentError('no agent has joined the server yet');

  if (flags.dryRun) return dryRun(client, { nodes, ...options }, flags);

  const signal = stopSignal();
  const started = await client.startRun({ nodes, ...options });
  if (flags.detach) {
    if (flags.json) printJson(started);
    else printLines([started.id]);
    return EXIT.ok;
  }
  console.error(`Run ${started.id} has started. Ctrl-C cancels it.`);
  const ended = await followRun(client, started, signal);
  if (flags.json) printJson(ended);
  else printLines(runLines(ended));
  return exitForRun(ended);
}
