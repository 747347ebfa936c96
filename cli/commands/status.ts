import { z } from 'zod';
import { wrongPartsSchema } from '../../shared/delivery.ts';
import { InputError } from '../../shared/errors.ts';
import { compressHostlist, expandHostlist } from '../../shared/hostlist.ts';
import { nodeSchema } from '../../shared/verdict.ts';
import { clientFromEnvironment } from '../client.ts';
import type { ExitCode } from '../exit.ts';
import { EXIT, exitForNodes } from '../exit.ts';
import { retestLines } from '../output/status.ts';
import { printJson, printLines } from '../output/text.ts';
import { nodesLines } from '../output/verdicts.ts';

const listSchema = z.object({ nodes: z.array(nodeSchema), wrongParts: wrongPartsSchema.default([]) });

export async function status(
  hostlist: string | undefined,
  flags: { json?: boolean; wouldDeny?: boolean },
): Promise<ExitCode> {
  const wanted = hostlist === undefined ? null : new Set(expandHostlist(hostlist));
  const list = await clientFromEnvironment().call(
    'GET',
    `/v1/nodes${flags.json ? '' : '?include=wrongParts'}`,
    listSchema,
  );
  const asked = list.nodes.filter(({ name }) => wanted?.delete(name) ?? true);
  const nodes = flags.wouldDeny ? asked.filter(({ gate, allowedBy }) => gate === 'deny' || allowedBy) : asked;

  if (flags.json) printJson({ nodes });
  else if (nodes.length > 0)
    printLines([
      ...nodesLines(nodes, list.wrongParts),
      ...retestLines(nodes),
      ...(nodes[0]?.simulated ? ['', 'These nodes are simulated.'] : []),
    ]);
  else if (asked.length > 0) printLines(['The gate would deny none of them.']);
  else if (!wanted) console.error('No agent has joined the server yet.');
  if (wanted?.size) throw new InputError(`no agent has joined as ${compressHostlist(wanted)}`);
  return asked.length > 0 && nodes.length === 0 ? EXIT.ok : exitForNodes(nodes);
}
