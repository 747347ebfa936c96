import { z } from 'zod';

const interfaceSchema = z.object({
  name: z.string(),
  state: z.string().nullable().describe('UP, DOWN and so on. Loopback and tunnels say UNKNOWN: see `carrier`'),
  carrier: z.boolean(),
  mtuBytes: z.int().nullable(),
  linkType: z.string().nullable().describe('ether, infiniband, loopback'),
  kind: z.string().nullable().describe('bond, vlan, bridge, veth and so on. Null for a plain port'),
  master: z.string().nullable(),
  parent: z.string().nullable(),
  vlanId: z.int().nullable(),
  addresses: z.array(
    z.object({
      family: z.enum(['inet', 'inet6']),
      address: z.string(),
      prefixLength: z.int().nullable(),
      scope: z.string().nullable(),
    }),
  ),
  bond: z
    .object({
      mode: z.string().nullable(),
      members: z.array(z.object({ name: z.string(), miiStatus: z.string().nullable() })),
    })
    .nullable(),
});

export const ipAddrSchema = z.object({ interfaces: z.array(interfaceSchema) });

const routeSchema = z.object({
  destination: z.string().describe('"default", an address or a prefix'),
  type: z.string().describe('unicast, blackhole, unreachable and so on'),
  gateway: z.string().nullable(),
  device: z.string().nullable(),
  source: z.string().nullable(),
  metric: z.int().nullable(),
  table: z.string().nullable(),
  linkDown: z.boolean(),
});

export const ipRouteSchema = z.object({ routes: z.array(routeSchema).describe('One for each next hop') });

export type IpAddr = z.infer<typeof ipAddrSchema>;
export type IpInterface = z.infer<typeof interfaceSchema>;
export type IpRoute = z.infer<typeof ipRouteSchema>;
