import { InputError } from '../../shared/errors.ts';
import { compressHostlist, expandHostlist } from '../../shared/hostlist.ts';
import { clientFromEnvironment } from '../client.ts';
import { type ExitCode, exitForNodes } from '../exit.ts';
import { printJson, printLines } from '../output/text.ts';
import { nodesLines } from '../output/verdicts.ts';

export async function status(hostlist: string | undefined, flags: { json?: boolean }): Promise<ExitCode> {
  const wanted = hostlist === undefined ? null : new Set(expandHostlist(hostlist));
  const nodes = (await clientFromEnvironment().nodes()).filter(({ name }) => wanted?.delete(name) ?? true);

  if (flags.json) printJson({ nodes });
  else if (nodes.length > 0)
    printLines([...nodesLines(nodes), ...(nodes[0]?.simulated ? ['', 'These nodes are simulated.'] : [])]);
  else if (!wanted) console.error('No agent has joined the server yet.');
  if (wanted?.size) throw new InputError(`no agent has joined as ${compressHostlist(wanted)}`);
  return exitForNodes(nodes);
}
