import { groupBy, majorityOf, unique } from '../../shared/collections.ts';
import { InputError } from '../../shared/errors.ts';
import type { IbLink, IbLinkEnd, Ibnetdiscover } from '../../shared/facts/ibnetdiscover.ts';
import type { SlurmTopology } from '../../shared/facts/slurm-topology.ts';
import { readSaved } from '../../shared/formats/saved.ts';
import { oneLine } from '../../shared/text.ts';
import type { Cable, NodePlace, SlowLink, StoredTopology } from '../../shared/topology.ts';
import { plainGuid } from '../../shared/topology.ts';
import { readTopologyCsv } from './csv.ts';

/** Fewer links than this on a switch set no norm. */
const MIN_NEIGHBOURS = 3;

/** The part of the topology that a file gives. */
export function readTopology(text: string, file: string): Partial<StoredTopology> {
  const { facts = [], damaged } = readSaved(text) ?? {};
  const dump = facts.find((each) => each.ibnetdiscover)?.ibnetdiscover?.value;
  const slurm = facts.find((each) => each.slurmTopology)?.slurmTopology?.value;
  const complaint =
    dump?.errors[0] ?? slurm?.errors[0] ?? (damaged && (dump ?? slurm) ? 'it is cut off or damaged' : undefined);
  if (complaint && !dump?.links.length) throw new InputError(`cannot read ${file}: ${complaint}`);

  const read = dump ? cablingIn(dump) : { places: slurm ? placesIn(slurm) : readTopologyCsv(text, file) };
  if ('places' in read && !read.places) {
    throw new InputError(
      `cannot read ${file}: it is not topology.conf, ibnetdiscover's output, or a CSV with the headings node and leaf or rack`,
    );
  }
  const part = 'places' in read ? { places: read.places ?? [] } : read;
  if (Object.values(part)[0]?.length === 0) throw new InputError(`${file} places no node`);
  return part;
}

/** Slurm may list a node under several switches, such as one for each rail. Nodes that share all of them share a leaf. */
function placesIn({ switches, blocks }: SlurmTopology): NodePlace[] {
  const entries = [...switches, ...blocks].flatMap(({ name, nodes }) => nodes.map((node) => ({ node, name })));
  return [...groupBy(entries, ({ node }) => node)].map(([node, own]) => ({
    node,
    leaf: oneLine(unique(own.map(({ name }) => name)).join('+'), 200),
  }));
}

function cablingIn({ switches, adapters, links }: Ibnetdiscover): Pick<StoredTopology, 'cables' | 'slowLinks'> {
  // Switches that still have their factory name are told apart by GUID.
  const namesakes = groupBy(switches, ({ name }) => name);
  const nameOf = ({ kind, name, guid }: IbLinkEnd) =>
    name && (kind !== 'switch' || namesakes.get(name)?.length === 1)
      ? oneLine(name, 150)
      : `${oneLine(name, 150)} ${guid}`.trim();
  const hosts = new Map(
    adapters.filter(({ aggregationNode }) => !aggregationNode).map((adapter) => [adapter.guid, adapter]),
  );
  const real = links.filter(({ from, to }) => from.kind === 'switch' && (to.kind === 'switch' || hosts.has(to.guid)));

  const cables = real.flatMap(({ from, to }): Cable[] => {
    const { host, device } = hosts.get(to.guid) ?? {};
    const cable = { guid: plainGuid(to.guid), port: to.port, host: host ?? undefined, device: device ?? undefined };
    return to.kind === 'switch' ? [] : [{ ...cable, leaf: nameOf(from), switchPort: String(from.port) }];
  });

  // A link is compared with those of its own kind, to hosts or to switches, on the switch at each of its ends.
  const ends = real.flatMap((link) =>
    (link.to.kind === 'switch' ? [link.from, link.to] : [link.from]).map(({ guid }) => ({
      link,
      key: `${guid} ${link.to.kind}`,
    })),
  );
  const usual = new Map(
    [...groupBy(ends, ({ key }) => key)].map(([key, own]) => [
      key,
      own.length < MIN_NEIGHBOURS ? null : majorityOf(own.flatMap(({ link }) => link.rateGbps ?? [])),
    ]),
  );
  const slow = new Map<IbLink, SlowLink>();
  for (const { link, key } of ends) {
    const { from, to, rateGbps } = link;
    const usualGbps = usual.get(key);
    if (rateGbps && usualGbps && rateGbps < usualGbps)
      slow.set(link, { from: nameOf(from), fromPort: from.port, to: nameOf(to), toPort: to.port, rateGbps, usualGbps });
  }
  return { cables, slowLinks: [...slow.values()] };
}
