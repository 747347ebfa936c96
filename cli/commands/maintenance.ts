import { z } from 'zod';
import { InputError } from '../../shared/errors.ts';
import { maintenanceSchema, repairSchema } from '../../shared/operations.ts';
import { oneLine } from '../../shared/text.ts';
import { runSchema } from '../../shared/verdict.ts';
import { parseMoment } from '../arguments.ts';
import { clientFromEnvironment } from '../client.ts';
import type { ExitCode } from '../exit.ts';
import { EXIT, stopSignal } from '../exit.ts';
import { awaitRun } from '../follow-run.ts';
import { printJson, printLines } from '../output/text.ts';

interface RepairFlags {
  note: string;
  replaced?: string[];
  wait?: boolean;
  json?: boolean;
}

export async function repaired(node: string, { note, replaced = [], wait, json }: RepairFlags): Promise<ExitCode> {
  const substitutions = replaced.map((text) => {
    const [, from, to] = /^([^=]+)=([^=]+)$/.exec(text) ?? [];
    if (!from || !to)
      throw new InputError(`--replaced needs two serial numbers as OLD=NEW, not "${oneLine(text, 80)}"`);
    return { from, to };
  });
  const client = clientFromEnvironment();
  const schema = z.object({ repair: repairSchema, run: runSchema });
  const answer = await client.call('POST', `/v1/nodes/${encodeURIComponent(node)}/repaired`, schema, {
    note,
    substitutions,
  });
  if (wait) return awaitRun(client, answer.run, stopSignal(), { json });
  if (json) printJson(answer);
  else printLines([`The repair of ${node} is recorded. Run ${answer.run.id} is retesting it.`]);
  return EXIT.ok;
}

export async function maintenance(
  nodes: string,
  flags: { until?: string; end?: boolean; note?: string; json?: boolean },
): Promise<ExitCode> {
  if ((flags.until === undefined) === !flags.end) throw new InputError('give either --until or --end');
  const until = flags.until === undefined ? null : parseMoment('--until', flags.until);
  const schema = maintenanceSchema.extend({ hostlist: z.string() });
  const window = await clientFromEnvironment().call('POST', '/v1/maintenance', schema, {
    nodes,
    until,
    note: flags.note,
  });
  if (flags.json) printJson(window);
  else if (until) printLines([`Until ${window.until}, nothing new fails ${window.hostlist}.`]);
  else
    printLines([
      window.hostlist ? `The maintenance of ${window.hostlist} has ended.` : 'None of them is in maintenance.',
    ]);
  return EXIT.ok;
}

export async function quarantine(
  nodes: string,
  { reason, release, json }: { reason?: string; release?: boolean; json?: boolean },
): Promise<ExitCode> {
  if (!release && reason === undefined) throw new InputError('give a --reason, or --release');
  const schema = z.looseObject({ hostlist: z.string() });
  const path = release ? '/v1/quarantine/release' : '/v1/quarantine';
  const answer = await clientFromEnvironment().call('POST', path, schema, { nodes, reason });
  const released = answer.hostlist
    ? `The quarantine of ${answer.hostlist} has ended.`
    : 'None of them is in quarantine.';
  if (json) printJson(answer);
  else printLines([release ? released : `The gate denies ${answer.hostlist} until it is released with --release.`]);
  return EXIT.ok;
}
