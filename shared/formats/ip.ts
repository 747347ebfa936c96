import { groupBy } from '../collections.ts';
import type { IpAddr, IpInterface, IpRoute } from '../facts/ip.ts';
import { findJson, integerAt, listAt, stringAt } from './json.ts';

/** A list that was cut short is refused: a missing interface or route would read as a fault. */
function entriesWith(text: string, key: string): unknown[] | null {
  for (const { value, truncated } of findJson(text)) {
    if (truncated || !Array.isArray(value)) continue;
    // With a filter, ip leaves an empty object for each entry that it skipped.
    const entries = value.filter((entry) => stringAt(entry, key) !== null);
    if (entries.length > 0 || value.length === 0) return entries;
  }
  return null;
}

/** Reads `ip -j -d addr`. Without -d there are no kinds, VLAN ids or MII states. */
export function parseIpAddr(text: string): IpAddr | null {
  const entries = entriesWith(text, 'ifname');
  if (!entries) return null;
  const byMaster = groupBy(entries, (entry) => stringAt(entry, 'master'));
  return { interfaces: entries.map((entry) => toInterface(entry, byMaster)) };
}

function toInterface(entry: unknown, byMaster: Map<string | null, unknown[]>): IpInterface {
  const name = stringAt(entry, 'ifname') ?? '';
  const kind = stringAt(entry, 'linkinfo', 'info_kind');
  const members = () =>
    (byMaster.get(name) ?? []).map((member) => ({
      name: stringAt(member, 'ifname') ?? '',
      miiStatus: stringAt(member, 'linkinfo', 'info_slave_data', 'mii_status'),
    }));
  return {
    name,
    state: stringAt(entry, 'operstate'),
    carrier: listAt(entry, 'flags').includes('LOWER_UP'),
    mtuBytes: integerAt(entry, 'mtu'),
    linkType: stringAt(entry, 'link_type'),
    kind,
    master: stringAt(entry, 'master'),
    parent: stringAt(entry, 'link'),
    vlanId: kind === 'vlan' ? integerAt(entry, 'linkinfo', 'info_data', 'id') : null,
    addresses: listAt(entry, 'addr_info').flatMap((info) => {
      const family = stringAt(info, 'family');
      const address = stringAt(info, 'local');
      if (address === null || (family !== 'inet' && family !== 'inet6')) return [];
      return [{ family, address, prefixLength: integerAt(info, 'prefixlen'), scope: stringAt(info, 'scope') }];
    }),
    bond: kind === 'bond' ? { mode: stringAt(entry, 'linkinfo', 'info_data', 'mode'), members: members() } : null,
  };
}

/** Reads `ip -j route`, of one table or of all. */
export function parseIpRoute(text: string): IpRoute | null {
  const routes = entriesWith(text, 'dst')?.flatMap((route) => {
    const hops = listAt(route, 'nexthops');
    return (hops.length > 0 ? hops : [route]).map((hop) => ({
      destination: stringAt(route, 'dst') ?? '',
      type: stringAt(route, 'type') ?? 'unicast',
      gateway: stringAt(hop, 'gateway') ?? stringAt(hop, 'via', 'host'),
      device: stringAt(hop, 'dev'),
      source: stringAt(route, 'prefsrc'),
      metric: integerAt(route, 'metric'),
      table: stringAt(route, 'table'),
      linkDown: listAt(hop, 'flags').includes('linkdown'),
    }));
  });
  return routes ? { routes } : null;
}
