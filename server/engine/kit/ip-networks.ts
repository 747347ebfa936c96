import { z } from 'zod';
import type { IpAddr, IpInterface } from '../../../shared/facts/ip.ts';
import { matchesWildcard } from '../../../shared/text.ts';
import { defineLimits, type Profile } from '../model/profile.ts';
export const tcpLimits = defineLimits('tcp', {
  minGbps: z
    .number()
    .positive()
    .max(10_000)
    .optional()
    .describe("The floor for iperf3, each way, between the agents' own addresses"),
});

const NETWORKS = ['compute', 'storage', 'management'] as const;
export type NetworkName = (typeof NETWORKS)[number];

const networkSchema = z.strictObject({
  interface: z.string().min(1).describe('Its name, with * as a wildcard. All that match are judged'),
  count: z.int().min(1).optional().describe('How many must match'),
  mtuBytes: z.int().min(576).max(65_536).optional(),
  bondMembers: z.int().min(1).optional().describe('It is a bond, or a VLAN on one, with this many members up'),
  vlan: z.int().min(1).max(4094).optional(),
  minGbps: z.number().positive().max(10_000).optional().describe('The floor for iperf3, each way'),
  maxLatencyUs: z.number().positive().optional().describe("ping's median round trip"),
  route: z.string().min(1).optional().describe('A destination that is routed through it: default, or a prefix'),
});
export type IpNetwork = z.output<typeof networkSchema>;

export const networkLimits = defineLimits('networks', {
  compute: networkSchema.optional(),
  storage: networkSchema.optional(),
  management: networkSchema.optional(),
});

export function ipNetworksOf(profile: Profile): (IpNetwork & { name: NetworkName })[] {
  return NETWORKS.flatMap((name) => {
    const network = networkLimits.of(profile)[name];
    return network ? [{ name, ...network }] : [];
  });
}

export const interfacesOn = (network: IpNetwork, { interfaces }: IpAddr): IpInterface[] =>
  interfaces.filter(({ name }) => matchesWildcard(name, network.interface));
