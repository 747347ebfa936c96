import { EnvironmentError, InputError } from '../../shared/errors.ts';
import { expandHostlist } from '../../shared/hostlist.ts';
import { planSchema } from '../../shared/verdict.ts';
import { parseChoice } from '../arguments.ts';
import { clientFromEnvironment } from '../client.ts';
import { EXIT, type ExitCode, exitForRun } from '../exit.ts';
import { followRun } from '../follow-run.ts';
import { loadProfile } from '../load-profile.ts';
import { printJson, printLines } from '../output/text.ts';
import { runLines } from '../output/verdicts.ts';
import { stopSignal } from '../signals.ts';

interface Flags {
  all?: boolean;
  profile?: string;
  plan: string;
  detach?: boolean;
  json?: boolean;
}

export async function run(hostlist: string | undefined, flags: Flags): Promise<ExitCode> {
  if ((hostlist === undefined) === !flags.all) throw new InputError('give either a hostlist or --all');
  const named = hostlist === undefined ? null : expandHostlist(hostlist);
  const plan = parseChoice('--plan', planSchema, flags.plan);
  const profile = flags.profile === undefined ? undefined : loadProfile(flags.profile);
  const client = clientFromEnvironment();
  const nodes = named ?? (await client.nodes()).map(({ name }) => name);
  if (nodes.length === 0) throw new EnvironmentError('no agent has joined the server yet');

  const signal = stopSignal();
  const started = await client.startRun({ nodes, profile, plan });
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
