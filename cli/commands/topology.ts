import { groupBy, naturalOrder, unique } from '../../shared/collections.ts';
import { InputError } from '../../shared/errors.ts';
import { compressHostlist } from '../../shared/hostlist.ts';
import { oneLine, plural } from '../../shared/text.ts';
import type { StoredTopology } from '../../shared/topology.ts';
import { describeSlowLink, layoutOf, NO_TOPOLOGY, topologySchema } from '../../shared/topology.ts';
import { MiB } from '../../shared/units.ts';
import { clientFromEnvironment } from '../client.ts';
import type { ExitCode } from '../exit.ts';
import { EXIT } from '../exit.ts';
import { paint, printJson, printLines, table } from '../output/text.ts';
import { readTopology } from '../topology/read.ts';
import { readUserText } from '../user-files.ts';

const MAX_FILE_BYTES = 256 * MiB;

export async function importTopology(file: string | undefined, flags: { lldp?: boolean }): Promise<ExitCode> {
  if ((file === undefined) === !flags.lldp) throw new InputError('give either a file or --lldp');
  const note = (text: string) => console.error(`gpugate: ${text}`);
  const part = file === undefined ? undefined : readTopology(readUserText(file, MAX_FILE_BYTES), file, note);
  const client = clientFromEnvironment();
  const topology = await client.call('POST', part ? '/v1/topology' : '/v1/topology/lldp', topologySchema, part);

  const layout = layoutOf(topology);
  const leaves = unique(Object.values(layout).flatMap(({ rails }) => rails.map(({ leaf }) => leaf)));
  const unplaced = (await client.nodes()).flatMap(({ name }) => (Object.hasOwn(layout, name) ? [] : name));
  printLines([
    `The topology has ${plural(Object.keys(layout).length, 'node')} and ${plural(topology.cables.length, 'cable')}, on ${leaves.length} ${leaves.length === 1 ? 'leaf' : 'leaves'}.`,
    ...(unplaced.length > 0 ? [`It does not name ${compressHostlist(unplaced)}.`] : []),
    ...slowLinkLines(topology),
  ]);
  return EXIT.ok;
}

export async function showTopology(flags: { json?: boolean }): Promise<ExitCode> {
  const topology = await clientFromEnvironment().call('GET', '/v1/topology', topologySchema);
  const entries = Object.entries(layoutOf(topology)).flatMap(([node, { rack, rails }]) =>
    (rails.length > 0 ? rails : [{ leaf: '-' }]).map(({ leaf }) => ({ node, rack: rack ?? '-', leaf })),
  );
  const rows = [...groupBy(entries, ({ leaf }) => leaf)]
    .sort(([a], [b]) => naturalOrder(a, b))
    .map(([leaf, own]) => [
      leaf,
      unique(own.map(({ rack }) => rack)).join(),
      compressHostlist(own.map(({ node }) => node)),
    ]);
  if (flags.json) printJson(topology);
  else if (rows.length > 0) printLines([...table([['LEAF', 'RACK', 'NODES'], ...rows]), ...slowLinkLines(topology)]);
  else console.error('No topology has been imported. See `gpugate topology import --help`.');
  return EXIT.ok;
}

export async function clearTopology(): Promise<ExitCode> {
  await clientFromEnvironment().call('POST', '/v1/topology', topologySchema, NO_TOPOLOGY);
  return EXIT.ok;
}

const slowLinkLines = ({ slowLinks }: StoredTopology) =>
  slowLinks.map((link) => `${paint('warn', 'WARN')} ${oneLine(describeSlowLink(link))}`);
