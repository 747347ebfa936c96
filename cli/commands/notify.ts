import { notifyTestSchema } from '../../shared/changes.ts';
import { EnvironmentError } from '../../shared/errors.ts';
import { clientFromEnvironment } from '../client.ts';
import { EXIT, type ExitCode } from '../exit.ts';
import { printJson, printLines, table } from '../output/text.ts';

export async function testNotifications(flags: { json?: boolean }): Promise<ExitCode> {
  const { receivers } = await clientFromEnvironment().call('POST', '/v1/notify/test', notifyTestSchema);
  if (receivers.length === 0) throw new EnvironmentError("the server's config lists no receiver under `notify`");
  const rows = receivers.map(({ format, failure }, index) => [String(index + 1), format, failure ?? 'taken']);
  if (flags.json) printJson({ receivers });
  else printLines(table([['RECEIVER', 'FORMAT', 'RESULT'], ...rows]));
  return receivers.some(({ failure }) => failure) ? EXIT.noVerdict : EXIT.ok;
}
