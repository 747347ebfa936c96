import { EnvironmentError, InputError } from '../../shared/errors.ts';
import { expandHostlist } from '../../shared/hostlist.ts';
import { clientFromEnvironment } from '../client.ts';
import { dryRun } from '../dry-run.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { awaitRun } from '../follow-run.ts';
import { printJson, printLines } from '../output/text.ts';
import type { RunFlags } from '../run-options.ts';
import { readRunFlags } from '../run-options.ts';
import { stopSignal } from '../signals.ts';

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
  if (flags.detach) {
    if (flags.json) printJson(started);
    else printLines([started.id]);
    return EXIT.ok;
  }
  return awaitRun(client, started, signal, flags.json);
}

function rollingOf({ rolling, maxOut }: Flags): { rolling?: { maxOut?: number } } {
  if (maxOut === undefined) return rolling ? { rolling: {} } : {};
  if (!rolling) throw new InputError('--max-out goes with --rolling');
  if (!/^\d{1,6}$/.test(maxOut) || Number(maxOut) < 2)
    throw new InputError('--max-out needs a number of nodes, 2 or more');
  return { rolling: { maxOut: Number(maxOut) } };
}
