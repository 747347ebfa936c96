import { compressHostlist } from '../shared/hostlist.ts';
import type { Preview } from '../shared/preview.ts';
import { previewSchema } from '../shared/preview.ts';
import { oneLine } from '../shared/text.ts';
import { durationText } from '../shared/units.ts';
import type { Client } from './client.ts';
import type { ExitCode } from './exit.ts';
import { EXIT } from './exit.ts';
import { printJson, printLines, table } from './output/text.ts';

/** Exits 0 when the run could measure everything, and otherwise 3. */
export async function dryRun(client: Client, request: object, flags: { json?: boolean }): Promise<ExitCode> {
  const preview = await client.call('POST', '/v1/runs/preview', previewSchema, request);
  if (flags.json) printJson(preview);
  else printLines(previewLines(preview));
  return preview.missing.length + preview.unreachable.length > 0 ? EXIT.noVerdict : EXIT.ok;
}

function previewLines({ groups, missing, unreachable, borrowed, estimateSeconds }: Preview): string[] {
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
    `About ${durationText(estimateSeconds)} if all is well. Nothing was run.`,
  ];
}
