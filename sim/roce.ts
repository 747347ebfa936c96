import type { Command } from '../agent/host/host.ts';
import { range } from '../shared/collections.ts';
import type { Machine, SimPort } from './machine.ts';

const LOSSLESS_PRIORITY = 3;

const netdevOf = ({ device }: SimPort): string => `ens${device.slice(5)}np0`;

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

export const ecnFilesOf = (port: SimPort): Record<string, string> =>
  Object.fromEntries(
    ['np', 'rp'].map((role) => [`${netdevOf(port)}/ecn/roce_${role}/enable/${LOSSLESS_PRIORITY}`, '1']),
  );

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
  return Object.entries(fields)
    .map(([key, value]) => `lldp.${netdevOf(port)}.${key}=${value}\n`)
    .join('');
}

/** `lldpcli`, `mlnx_qos -i` and `ethtool -S`. */
export function roceToolOutput(machine: Machine, { program, args }: Command): string | null {
  if (program === 'lldpcli' && machine.lldp) return machine.ports.map((port) => neighbourOf(machine, port)).join('');
  const port = machine.ports.find((each) => each.roce && netdevOf(each) === args[1]);
  if (!port) return null;
  if (program === 'mlnx_qos') {
    const flags = range(8).map((priority) => Number(priority === LOSSLESS_PRIORITY));
    return `Priority trust state: dscp\nPFC configuration:\n\tpriority    ${range(8).join('   ')}\n\tenabled     ${flags.join('   ')}\n`;
  }
  const lines = ['rx_prio3_pause', 'rx_prio3_discards'].map(
    (name) => `     ${name}: ${machine.count(port.rail ?? -1, name)}\n`,
  );
  return program === 'ethtool' ? `NIC statistics:\n${lines.join('')}` : null;
}
