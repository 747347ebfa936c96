import { z } from 'zod';
import { groupBy, isPresent, naturalOrder, unique } from './collections.ts';
import { MAX_HOSTS, NODE_NAME, NODE_NAME_RULE } from './hostlist.ts';

export const MAX_NAME_LENGTH = 200;
export const MAX_TOPOLOGY_ITEMS = 8 * MAX_HOSTS;

const name = z.string().min(1).max(MAX_NAME_LENGTH);

/** Where a node is said to be. */
const placeSchema = z.strictObject({
  node: z.string().regex(NODE_NAME, NODE_NAME_RULE),
  rail: z.int().min(0).max(63).optional().describe('By default, every rail'),
  rack: name.optional(),
  leaf: name.optional(),
});

/** Where an adapter's cable was seen to end. */
const cableSchema = z.strictObject({
  guid: z
    .string()
    .regex(/^[0-9a-f]{16}$/)
    .describe("The adapter's node GUID"),
  port: z.int().min(0).max(255),
  host: name.optional(),
  device: name.optional(),
  leaf: name,
  switchPort: name.optional(),
});

const slowLinkSchema = z.strictObject({
  from: name,
  fromPort: z.int(),
  to: name,
  toPort: z.int(),
  rateGbps: z.number(),
  usualGbps: z.number(),
});

export const topologySchema = z
  .strictObject({
    places: z.array(placeSchema).max(MAX_TOPOLOGY_ITEMS),
    cables: z.array(cableSchema).max(MAX_TOPOLOGY_ITEMS),
    slowLinks: z.array(slowLinkSchema).max(MAX_TOPOLOGY_ITEMS).describe('Links that trained below their neighbours'),
  })
  .meta({ id: 'Topology' });

export type StoredTopology = z.infer<typeof topologySchema>;
export type NodePlace = z.infer<typeof placeSchema>;
export type Cable = z.infer<typeof cableSchema>;
export type SlowLink = z.infer<typeof slowLinkSchema>;

export const NO_TOPOLOGY: StoredTopology = { places: [], cables: [], slowLinks: [] };

/** sysfs writes a GUID with colons, and ibnetdiscover with 0x. */
export const plainGuid = (guid: string): string => guid.replace(/^0x|:/g, '').toLowerCase();

export const describeSlowLink = ({ from, fromPort, to, toPort, rateGbps, usualGbps }: SlowLink): string =>
  `the link from port ${fromPort} of ${from} to port ${toPort} of ${to} runs at ${rateGbps} Gb/s, and its neighbours at ${usualGbps}`;

/** For people: each node's rack and leaves. Cables are in the order of their devices, which need not be that of the rails. */
export function layoutOf({
  places,
  cables,
}: StoredTopology): Record<string, { rack?: string; rails: { leaf: string }[] }> {
  const stated = groupBy(places, ({ node }) => node);
  const seen = groupBy(cables, ({ host }) => (host && stated.has(host) ? host : host?.split('.')[0]));
  return Object.fromEntries(
    unique([...stated.keys(), ...seen.keys()])
      .filter(isPresent)
      .map((node) => {
        const own = stated.get(node)?.toSorted((a, b) => (a.rail ?? -1) - (b.rail ?? -1)) ?? [];
        const ends = seen.get(node)?.toSorted((a, b) => naturalOrder(a.device ?? '', b.device ?? '')) ?? own;
        return [
          node,
          { rack: own.find(({ rack }) => rack)?.rack, rails: ends.flatMap(({ leaf }) => (leaf ? { leaf } : [])) },
        ];
      }),
  );
}
