import { z } from 'zod';
import { unique } from '../../shared/collections.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { waiverSchema } from '../../shared/operations.ts';
import { parseMoment } from '../arguments.ts';
import { clientFromEnvironment } from '../client.ts';
import type { ExitCode } from '../exit.ts';
import { EXIT } from '../exit.ts';
import { printJson, printLines, table } from '../output/text.ts';

interface CreateFlags {
  code: string;
  part?: string;
  author: string;
  reason: string;
  expires: string;
  json?: boolean;
}

export async function createWaiver(hostlist: string, flags: CreateFlags): Promise<ExitCode> {
  const { part, author, reason } = flags;
  const client = clientFromEnvironment();
  const waiver = await client.call('POST', '/v1/waivers', waiverSchema, {
    nodes: hostlist,
    codes: flags.code.split(/[\s,]+/).filter(Boolean),
    part,
    author,
    reason,
    expiresAt: parseMoment('--expires', flags.expires),
  });
  if (flags.json) printJson(waiver);
  else printLines([waiver.id]);

  const nodes = (await client.nodes()).filter(({ waivers }) => waivers?.some(({ id }) => id === waiver.id));
  const own = nodes.flatMap(({ waivers = [] }) => waivers.filter(({ id }) => id === waiver.id));
  if (own.every(({ findings, unmeasured }) => findings.length + unmeasured.length === 0))
    console.error('It excuses nothing that these nodes have now.');
  const left = nodes.filter(({ accepted }) => !accepted);
  const gaps = unique(left.flatMap(({ unmeasured }) => unmeasured.map(({ check }) => check)));
  if (left.length > 0) console.error(`Still not accepted: ${compressHostlist(left.map(({ name }) => name))}.`);
  if (gaps.length > 0) console.error(`To do without what was not measured, also waive --code ${gaps.join(',')}`);
  return EXIT.ok;
}

export async function listWaivers({ all = false, json }: { all?: boolean; json?: boolean }): Promise<ExitCode> {
  const schema = z.object({ waivers: z.array(waiverSchema) });
  const { waivers } = await clientFromEnvironment().call('GET', `/v1/waivers?all=${all}`, schema);
  const rows = waivers.map(({ id, hostlist, codes, part = '-', author, reason, expiresAt, revokedAt }) => {
    return [id, hostlist, codes.join(','), part, revokedAt ? `${revokedAt} (revoked)` : expiresAt, author, reason];
  });
  if (json) printJson({ waivers });
  else if (rows.length === 0) console.error(all ? 'There has been no waiver.' : 'No waiver is in force.');
  else printLines(table([['ID', 'NODES', 'CODES', 'PART', 'UNTIL', 'AUTHOR', 'REASON'], ...rows]));
  return EXIT.ok;
}

export async function revokeWaiver(id: string): Promise<ExitCode> {
  const waiver = await clientFromEnvironment().call('DELETE', `/v1/waivers/${encodeURIComponent(id)}`, waiverSchema);
  printLines([`Waiver ${waiver.id} on ${waiver.hostlist} is revoked.`]);
  return EXIT.ok;
}
