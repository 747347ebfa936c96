import type { Bond } from '../facts/bond.ts';

const fieldOf = (section: string, name: string) => new RegExp(`^[ \\t]*${name}: (.*)$`, 'm').exec(section)?.[1]?.trim();

function integerAt(section: string, name: string): number | null {
  const value = Number.parseInt(fieldOf(section, name) ?? '', 10);
  return value >= 0 ? value : null;
}

/** Reads /proc/net/bonding/NAME. */
export function parseBonding(name: string, text: string): Bond | null {
  const [head = '', ...members] = text.split(/^(?=Slave Interface: )/m);
  if (members.length === 0) return null;
  return {
    name,
    spreads: !/active-backup|broadcast/.test(fieldOf(head, 'Bonding Mode') ?? ''),
    activeAggregator: integerAt(head, 'Aggregator ID'),
    members: members.map((member) => ({
      name: fieldOf(member, 'Slave Interface') ?? '',
      up: fieldOf(member, 'MII Status') === 'up',
      speedGbps: (integerAt(member, 'Speed') ?? 0) / 1000 || null,
      linkFailures: integerAt(member, 'Link Failure Count'),
      aggregator: integerAt(member, 'Aggregator ID'),
    })),
  };
}
