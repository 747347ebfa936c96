import { groupBy, unique } from '../collections.ts';
import type { IbLink, IbLinkEnd, Ibnetdiscover } from '../facts/ibnetdiscover.ts';
import { addMessage, linesOf, toInteger, wordsOf } from './scan.ts';

type Node = Omit<IbLinkEnd, 'port'>;

const NODE = /^(?:Switch|Ca|Hca|Rt) (\d{1,3}) "([SHR])-([0-9a-f]{1,16})"(?: # "([^"]*)")?/;
const PORT = /^\[(\d{1,3})\][^"]{0,40}"([SHR])-([0-9a-f]{1,16})" ?\[(\d{1,3})\][^"]*(?:"([^"]*)")?(.*)/;
/** A line of `--ports`. One that is not cabled has no second half. */
const LISTED_PORT =
  /^(SW|CA|RT) \d+ (\d{1,3}) 0x([0-9a-f]{1,16}) (\S+) (\S+) (?:- (SW|CA|RT) \d+ (\d{1,3}) 0x([0-9a-f]{1,16}) \( '([^']*)' - '([^']*)'|'([^']*)')/;
const ERROR = /\bib(?:warn|panic): |iberror: |^\S+\.c:\d+; /;

const LANE_GBPS = new Map(
  Object.entries({ SDR: 2.5, DDR: 5, QDR: 10, FDR10: 10, FDR: 14, EDR: 25, HDR: 50, NDR: 100, XDR: 200 }),
);

const toNode = (letters: string, hex: string, name: string): Node => ({
  kind: letters.startsWith('S') ? 'switch' : letters.startsWith('R') ? 'router' : 'adapter',
  guid: `0x${hex.padStart(16, '0')}`,
  name: name.trim(),
});

/** Spares a large file of another format the whole parse. */
const HINT = /"[SHR]-|\b(?:SW|CA|RT)\s|Topology\sfile|ibnetdiscover/;

export const isIbnetdiscover = (text: string): boolean => parseIbnetdiscover(text) !== null;

/** Reads the topology file, and the table that `--ports` prints. */
export function parseIbnetdiscover(text: string): Ibnetdiscover | null {
  if (!HINT.test(text)) return null;
  const nodes = new Map<string, Node & { ports: number | null }>();
  const links = new Map<string, IbLink>();
  const errors: string[] = [];
  let recognised = false;
  let current: Node | null = null;

  function addLink(near: IbLinkEnd, far: IbLinkEnd, rate: string): void {
    const key = [near, far]
      .map((end) => `${end.guid}:${end.port}`)
      .sort()
      .join();
    const [from, to] = near.kind === 'switch' || far.kind !== 'switch' ? [near, far] : [far, near];
    const link = links.get(key) ?? { from, to, ...readRate(rate), listings: 0 };
    link.listings++;
    links.set(key, link);
  }

  for (const raw of linesOf(text)) {
    const line = wordsOf(raw).join(' ');
    const node = NODE.exec(line);
    const port = PORT.exec(line);
    const listed = LISTED_PORT.exec(line);
    if (node) {
      const [, ports, letter = '', hex = '', name = ''] = node;
      current = toNode(letter, hex, name);
      nodes.set(current.guid, { ...current, ports: Number(ports) });
    } else if (port && current) {
      const [, near, letter = '', hex = '', far, name = '', rest = ''] = port;
      addLink({ ...current, port: Number(near) }, { ...toNode(letter, hex, name), port: Number(far) }, rest);
    } else if (listed) {
      const [, kind = '', near, hex = '', width, speed, farKind, far, farHex = '', name, farName = '', loneName = ''] =
        listed;
      const owner = toNode(kind, hex, name ?? loneName);
      nodes.set(owner.guid, { ...owner, ports: null });
      if (!farKind) continue;
      addLink(
        { ...owner, port: Number(near) },
        { ...toNode(farKind, farHex, farName), port: Number(far) },
        `${width}${speed}`,
      );
    } else if (ERROR.test(line)) {
      addMessage(errors, line);
    }
    recognised ||= /^# Topology file: generated on|ibnetdiscover: iberror/.test(line);
  }
  if (nodes.size === 0 && !recognised) return null;
  const ofKind = (kind: Node['kind']) => [...nodes.values()].filter((node) => node.kind === kind);
  return {
    switches: ofKind('switch').map(({ guid, name, ports }) => ({ guid, name, ports })),
    adapters: ofKind('adapter').map(toAdapter),
    links: [...links.values()],
    errors,
  };
}

function readRate(text: string): Pick<IbLink, 'lanes' | 'speed' | 'rateGbps'> {
  const [, width, speed = null] = /\b(\d{1,2})x([A-Z]DR(?:10)?)?/.exec(text) ?? [];
  const lanes = toInteger(width);
  const laneGbps = LANE_GBPS.get(speed ?? '');
  return { lanes, speed, rateGbps: lanes === null || laneGbps === undefined ? null : lanes * laneGbps };
}

/** rdma-ndd names an adapter "host device". Until it has, the name is the maker's. */
function toAdapter({ guid, name }: Node): Ibnetdiscover['adapters'][number] {
  const aggregationNode = /Aggregation Node/i.test(name);
  const [host = null, ...device] = aggregationNode || /Mellanox Technologies|ConnectX/.test(name) ? [] : wordsOf(name);
  return { guid, name, host, device: device.join(' ') || null, aggregationNode };
}

export function summariseIbnetdiscover({ switches, adapters, links, errors }: Ibnetdiscover) {
  const byRate = groupBy(links, (link) => `${link.lanes ?? '?'}x${link.speed ?? '?'}`);
  return {
    switches: switches.length,
    adapters: adapters.filter((adapter) => !adapter.aggregationNode).length,
    hosts: unique(adapters.flatMap((adapter) => adapter.host ?? [])).length,
    links: links.length,
    linksByRate: Object.fromEntries([...byRate].map(([rate, alike]) => [rate, alike.length])),
    errors: errors.length,
  };
}
