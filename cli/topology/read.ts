import { groupBy, majorityOf, unique } from '../../shared/collections.ts';
import { InputError } from '../../shared/errors.ts';
import type { IbLink, IbLinkEnd, Ibnetdiscover } from '../../shared/facts/ibnetdiscover.ts';
import type { SlurmTopology } from '../../shared/facts/slurm-topology.ts';
import { cleanText } from '../../shared/formats/clean.ts';
import { parseIbnetdiscover } from '../../shared/formats/ibnetdiscover.ts';
import { parseSlurmTopology } from '../../shared/formats/slurm-topology.ts';
import { isGarbled, NOT_UNICODE, oneLine } from '../../shared/text.ts';
import type { Cable, NodePlace, SlowLink, StoredTopology } from '../../shared/topology.ts';
import { plainGuid } from '../../shared/topology.ts';
import { readTopologyCsv } from './csv.ts';

/** Fewer links than this on a switch set no norm. */
const MIN_NEIGHBOURS = 3;

const UNKNOWN_FORMAT =
  "it is not topology.conf, ibnetdiscover's output, or a CSV with the headings node and leaf or rack";

/** The part of the topology that a file gives. `note` is told what was left unread. */
export function readTopology(text: string, file: string, note = (_text: string) => {}): Partial<StoredTopology> {
  const refuse = (why: string) => new InputError(`cannot read ${file}: ${why}`);
  const clean = cleanText(text);
  const dump = parseIbnetdiscover(clean);
  const slurm = dump ? null : parseSlurmTopology(clean);
  const complaint = (dump ?? slurm)?.errors[0];
  if (complaint && !dump?.links.length) throw refuse(isGarbled(complaint) ? NOT_UNICODE : complaint);
  const defined = new Set(slurm?.switches.map(({ name }) => name));
  const missing = unique(slurm?.switches.flatMap(({ switches }) => switches) ?? []).filter(
    (name) => !defined.has(name),
  );
  if (missing.length > 0) note(`${file}: no line gives the members of ${oneLine(missing.join(', '), 200)}`);

  const read = dump ? cablingIn(dump) : slurm ? placesIn(slurm) : readTopologyCsv(text, file, note);
  if (!read) throw refuse(isGarbled(text) ? NOT_UNICODE : UNKNOWN_FORMAT);
  if ((Array.isArray(read) ? read : read.cables).length === 0) throw new InputError(`${file} places no node`);
  return Array.isArray(read) ? { places: read } : read;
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
