import { z } from 'zod';
import { auditRecordSchema } from '../../shared/reports.ts';
import { oneLine } from '../../shared/text.ts';
import { parseCount, parseDurationSeconds } from '../arguments.ts';
import { clientFromEnvironment } from '../client.ts';
import type { ExitCode } from '../exit.ts';
import { EXIT } from '../exit.ts';
import { printJson, printLines, table } from '../output/text.ts';

export async function audit(
  match: string | undefined,
  flags: { since?: string; limit: string; json?: boolean },
): Promise<ExitCode> {
  const query = new URLSearchParams({ limit: String(parseCount('--limit', flags.limit)), ...(match && { match }) });
  if (flags.since !== undefined)
    query.set(
      'since',
      new Date(Math.max(0, Date.now() - 1000 * parseDurationSeconds('--since', flags.since))).toISOString(),
    );
  const page = await clientFromEnvironment().call(
    'GET',
    `/v1/audit?${query}`,
    z.object({ entries: z.array(auditRecordSchema), next: z.string().optional() }),
  );
  const rows = page.entries.map(({ at, actor, action, subject, detail }) => [
    at.replace(/\.\d+Z$/, 'Z'),
    actor,
    action,
    subject,
    Object.keys(detail).length > 0 ? oneLine(JSON.stringify(detail), 120) : '',
  ]);
  if (flags.json) printJson(page);
  else
    printLines([
      ...table([['WHEN', 'WHO', 'WHAT', 'SUBJECT', 'DETAIL'], ...rows]),
      ...(page.next ? ['There are older entries: raise --limit.'] : []),
    ]);
  return EXIT.ok;
}
