import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import type { Delivery } from '../../shared/delivery.ts';
import { deliverySchema, deliverySummarySchema } from '../../shared/delivery.ts';
import { InputError } from '../../shared/errors.ts';
import { RefusedError } from '../../shared/rest-client.ts';
import { pairsSchema } from '../../shared/run-options.ts';
import { oneLine } from '../../shared/text.ts';
import { MiB } from '../../shared/units.ts';
import { planSchema, runSchema } from '../../shared/verdict.ts';
import { parseChoice, parseCount, parseDurationSeconds, parsePositive } from '../arguments.ts';
import type { Client } from '../client.ts';
import { clientFromEnvironment, conflictIsNoVerdict, deliveryPath } from '../client.ts';
import type { ExitCode } from '../exit.ts';
import { EXIT, stopSignal } from '../exit.ts';
import { followRun, warnOfDiscards } from '../follow-run.ts';
import { loadProfile } from '../load-profile.ts';
import { deliveryLines } from '../output/delivery.ts';
import { printJson, printLines, table } from '../output/text.ts';
import { runLines } from '../output/verdicts.ts';
import { readRunFlags } from '../run-options.ts';
import { readUserText } from '../user-files.ts';

const MAX_LIST_BYTES = 48 * MiB;

interface Flags {
  json?: boolean;
}

interface TermsFlags extends Flags {
  nodes?: string;
  csv?: string;
  profile?: string;
  agreeProvisional?: boolean;
  plan?: string;
  duration?: string;
  pairs?: string;
  minAccepted?: string;
  minAllNodes?: string;
  description?: string;
}

const ifGiven = <T>(text: string | undefined, read: (text: string) => T) =>
  text === undefined ? undefined : read(text);

const termsIn = (flags: TermsFlags) => ({
  nodes: flags.nodes,
  vendorCsv: ifGiven(flags.csv, readVendorFile),
  profile: ifGiven(flags.profile, loadProfile),
  agreeProvisional: flags.agreeProvisional,
  plan: ifGiven(flags.plan, (text) => parseChoice('--plan', planSchema, text)),
  durationSeconds: ifGiven(flags.duration, (text) => parseDurationSeconds('--duration', text)),
  pairs: ifGiven(flags.pairs, (text) => parseChoice('--pairs', pairsSchema, text)),
  minAccepted: ifGiven(flags.minAccepted, (text) => (text === 'all' ? null : parseCount('--min-accepted', text))),
  minAllNodesGBps: ifGiven(flags.minAllNodes, (text) =>
    text === 'none' ? null : parsePositive('--min-all-nodes', text, '330'),
  ),
  description: flags.description,
});

function readVendorFile(file: string): string {
  if (/\.(xlsx?|ods|numbers)$/i.test(file)) throw new InputError(`${file} is a workbook; save its sheet as CSV`);
  return readUserText(file, MAX_LIST_BYTES);
}

function show(delivery: Delivery, { json }: Flags): ExitCode {
  if (json) printJson(delivery);
  else printLines(deliveryLines(delivery));
  return delivery.accepted ? EXIT.ok : delivery.state === 'refused' ? EXIT.failed : EXIT.noVerdict;
}

const fetchDelivery = (client: Client, name: string) => client.call.slowly('GET', deliveryPath(name), deliverySchema);

export async function createDelivery(name: string, flags: TermsFlags): Promise<ExitCode> {
  if ((flags.nodes === undefined) === (flags.csv === undefined)) throw new InputError('give either --nodes or --csv');
  const body = { name, ...termsIn(flags) };
  show(await clientFromEnvironment().call.slowly('POST', '/v1/deliveries', deliverySchema, body), flags);
  return EXIT.ok;
}

export async function amendDelivery(name: string, flags: TermsFlags): Promise<ExitCode> {
  const body = termsIn(flags);
  if (Object.values(body).every((value) => value === undefined))
    throw new InputError('give the terms that are to change; --help lists them');
  show(await clientFromEnvironment().call.slowly('PATCH', deliveryPath(name), deliverySchema, body), flags);
  return EXIT.ok;
}

export const deliveryStatus = async (name: string, flags: Flags): Promise<ExitCode> =>
  show(await fetchDelivery(clientFromEnvironment(), name), flags);

export async function listDeliveries(flags: Flags): Promise<ExitCode> {
  const list = await clientFromEnvironment().call(
    'GET',
    '/v1/deliveries',
    z.object({ deliveries: z.array(deliverySummarySchema) }),
  );
  const rows = list.deliveries.map(({ name, hostlist, profile, createdAt, signedAt }) => [
    name,
    oneLine(hostlist, 60),
    profile,
    createdAt.slice(0, 10),
    signedAt?.slice(0, 10) ?? '-',
  ]);
  if (flags.json) printJson(list);
  else printLines(table([['DELIVERY', 'NODES', 'PROFILE', 'CREATED', 'SIGNED'], ...rows]));
  return EXIT.ok;
}

export async function runDelivery(
  name: string,
  hostlist: string | undefined,
  flags: Flags & { plan?: string; engine?: string; pairs?: string; detach?: boolean },
): Promise<ExitCode> {
  const { plan, engine, pairs } = readRunFlags({ plan: 'standard', ...flags });
  const body = { nodes: hostlist, plan: flags.plan && plan, engine, pairs };
  const client = clientFromEnvironment();
  const signal = stopSignal();
  const started = await client
    .call('POST', `${deliveryPath(name)}/runs`, runSchema, body, { 'idempotency-key': randomUUID() })
    .catch(async (error: unknown) => {
      const isConflict = error instanceof RefusedError && error.status === 409;
      const signature = isConflict && (await fetchDelivery(client, name)).signature;
      if (!signature) return conflictIsNoVerdict(error);
      throw new InputError(
        `the delivery ${name} was signed at ${signature.at}, and takes no more runs; to test its nodes again, use \`gpugate run\``,
      );
    });
  warnOfDiscards(started);
  if (flags.detach) {
    if (flags.json) printJson(started);
    else printLines([started.id]);
    return EXIT.ok;
  }
  console.error(`Run ${started.id} has started. Ctrl-C cancels it.`);
  const ended = await followRun(client, started, signal);
  if (!flags.json) printLines([...runLines(ended), '']);
  const exitCode = show(await fetchDelivery(client, name), flags);
  return ended.state === 'cancelled' && exitCode === EXIT.ok ? EXIT.noVerdict : exitCode;
}

/** One that cannot be signed exits as `status` does. */
export async function signDelivery(
  name: string,
  flags: Flags & { by?: string; note?: string; revision?: string },
): Promise<ExitCode> {
  const { by, note, revision } = flags;
  const client = clientFromEnvironment();
  try {
    const path = `${deliveryPath(name)}/sign`;
    return show(await client.call.slowly('POST', path, deliverySchema, { by, note, revision }), flags);
  } catch (error) {
    const delivery = error instanceof RefusedError && error.status === 409 && (await fetchDelivery(client, name));
    if (!delivery || delivery.accepted) throw error;
    console.error('gpugate: the delivery was not signed.');
    return show(delivery, flags);
  }
}

export async function deleteDelivery(name: string): Promise<ExitCode> {
  await clientFromEnvironment().call('DELETE', deliveryPath(name), z.unknown());
  return EXIT.ok;
}
