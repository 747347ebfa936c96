import type { Command } from '../agent/host/host.ts';
import { range } from '../shared/collections.ts';
import type { Machine, SimPort } from './machine.ts';

const LOSSLESS_PRIORITY = 3;

const netdevOf = ({ device, members }: SimPort): string =>
  members.length > 0 ? device.replace('mlx5_bond_', 'bond') : `ens${device.slice(5)}np0`;

const interfacesOf = (port: SimPort): string[] =>
  port.members.length > 0 ? port.members.map(({ name }) => name) : [netdevOf(port)];

/** A RoCE port's own files, under its folder in sysfs. */
export function roceFilesOf({ number }: Machine, port: SimPort): Record<string, string> {
  const hex = (value: number) => value.toString(16).padStart(4, '0');
  const gids = [
    'fe80:0000:0000:0000:5353:00ff:fe00:0001',
    `0000:0000:0000:0000:0000:ffff:${hex(0xc612)}:${hex(number)}`,
  ];
  return Object.fromEntries(
    gids.flatMap((gid, index) => [
      [`gids/${index}`, gid],
      [`gid_attrs/types/${index}`, 'RoCE v2'],
      [`gid_attrs/ndevs/${index}`, netdevOf(port)],
    ]),
  );
}

/** As the kernel's bonding driver prints it. A member that is down has an aggregator of its own. */
function bondingFile({ members, rateGbps, up: isBondUp }: SimPort): string {
  const live = members.filter(({ up }) => up && isBondUp);
  const head = `Ethernet Channel Bonding Driver: v5.15.0 (simulated)

Bonding Mode: IEEE 802.3ad Dynamic link aggregation
Transmit Hash Policy: layer3+4 (1)
MII Status: ${isBondUp ? 'up' : 'down'}

802.3ad info
Active Aggregator Info:
\tAggregator ID: 1
\tNumber of ports: ${live.length}
`;
  const sections = members.map((member) => {
    const up = live.includes(member);
    return `Slave Interface: ${member.name}
MII Status: ${up ? 'up' : 'down'}
Speed: ${up ? `${rateGbps * 1000} Mbps` : 'Unknown'}
Link Failure Count: ${Number(!up)}
Aggregator ID: ${up ? 1 : 2}
`;
  });
  return [head, ...sections].join('\n');
}

/** The files of its network interfaces, by their paths from the root. */
export const netFilesOf = (port: SimPort): Record<string, string> => ({
  ...Object.fromEntries(
    interfacesOf(port).flatMap((name) =>
      ['np', 'rp'].map((role) => [`sys/class/net/${name}/ecn/roce_${role}/enable/${LOSSLESS_PRIORITY}`, '1']),
    ),
  ),
  ...(port.members.length > 0 && {
    [`sys/class/net/${netdevOf(port)}/bonding/slaves`]: interfacesOf(port).join(' '),
    [`proc/net/bonding/${netdevOf(port)}`]: bondingFile(port),
  }),
});

/** A leaf of a scenario is one switch for each rail. `swapped-cables` exchanges a rail's with the next. */
function neighbourOf(machine: Machine, port: SimPort): string {
  if (port.rail === null) return '';
  const shift = machine.fault('swapped-cables', port.rail)
    ? 1
    : machine.fault('swapped-cables', port.rail - 1)
      ? -1
      : 0;
  const fields = {
    via: 'LLDP',
    'chassis.name': `leaf${machine.leaf}-rail${port.rail + shift}`,
    'port.ifname': `swp${machine.number}`,
  };
  return interfacesOf(port)
    .flatMap((name) => Object.entries(fields).map(([key, value]) => `lldp.${name}.${key}=${value}\n`))
    .join('');
}

/** `lldpcli`, `mlnx_qos -i` and `ethtool -S`. */
export function roceToolOutput(machine: Machine, { program, args }: Command): string | null {
  if (program === 'lldpcli' && machine.lldp) return machine.ports.map((port) => neighbourOf(machine, port)).join('');
  const port = machine.ports.find((each) => each.link === 'roce' && interfacesOf(each).includes(args[1] ?? ''));
  if (!port) return null;
  if (program === 'mlnx_qos') {
    const flags = range(8).map((priority) => Number(priority === LOSSLESS_PRIORITY));
    return `Priority trust state: dscp\nPFC configuration:\n\tpriority    ${range(8).join('   ')}\n\tenabled     ${flags.join('   ')}\n`;
  }
  const countOf = (name: string) => machine.count(port.rail ?? -1, name);
  const counts = {
    rx_prio3_pause: countOf('rx_prio3_pause'),
    rx_prio3_discards: countOf('rx_prio3_discards'),
    tx_packets_phy: countOf(`${args[1]} tx_packets_phy`),
  };
  const lines = Object.entries(counts).map(([name, count]) => `     ${name}: ${count}\n`);
  return program === 'ethtool' ? `NIC statistics:\n${lines.join('')}` : null;
}
