import { largestGroup } from '../../../shared/collections.ts';
import type { Bond } from '../../../shared/facts/bond.ts';
import type { Facts } from '../../../shared/facts/index.ts';
import type { RdmaPort } from '../../../shared/facts/rdma.ts';
import type { FindingDetails } from '../model/outcome.ts';
import { routableGidsOf } from './roce.ts';

// A link is a port, or a bond of several.

const activeMembersOf = ({ members }: Bond) => members.filter(({ up }) => up);
const memberGbpsOf = (bond: Bond) =>
  Math.max(0, ...activeMembersOf(bond).map(({ speedGbps }) => speedGbps ?? 0)) || null;

/** A bond's is that of all its members, whether or not they are up. */
export function capacityGbpsOf({ bond, rateGbps }: RdmaPort): number | null {
  const eachGbps = (bond && memberGbpsOf(bond)) ?? rateGbps;
  return eachGbps && eachGbps * sendersOf(bond);
}

export const sendersOf = (bond: Bond | undefined): number => (bond?.spreads ? bond.members.length : 1);

/** EFA is neither, and perftest cannot connect over it. */
export const isVerbsPort = ({ linkLayer }: RdmaPort): boolean => !['Unspecified', 'Unknown'].includes(linkLayer ?? '');

/** Each member that is down, slow, or outside the aggregator. The bond itself stays active on one good member. */
export function memberFaultsOf({ name: port, bond }: RdmaPort): FindingDetails[] {
  if (!bond) return [];
  const fastestGbps = memberGbpsOf(bond) ?? 0;
  const joined = activeMembersOf(bond).map(({ aggregator }) => aggregator);
  const aggregator = bond.activeAggregator ?? largestGroup(joined, String)[0] ?? null;
  return bond.members.flatMap(({ name: part, up, speedGbps, aggregator: own }) => {
    const subject = `${part}, a member of ${bond.name} (${port}),`;
    if (!up) return { part, message: `${subject} is down` };
    if (speedGbps !== null && speedGbps < fastestGbps) {
      const message = `${subject} runs at ${speedGbps} Gb/s, not ${fastestGbps}`;
      return { part, observed: speedGbps, expected: fastestGbps, unit: 'Gb/s', message };
    }
    return own === aggregator ? [] : { part, message: `${subject} is outside the aggregator, and carries nothing` };
  });
}

/** Virtual functions are only slices of the ports, unless the node has nothing else. */
export function physicalPortsOf({ rdma }: Facts): RdmaPort[] {
  const ports = rdma?.value?.ports ?? [];
  return ports.some(({ virtual }) => !virtual) ? ports.filter(({ virtual }) => !virtual) : ports;
}

/** Whether it is cabled or addressed, or has been in this boot. A spare port is none of these. */
export const isInUse = (port: RdmaPort): boolean =>
  port.state !== 'DOWN' ||
  ['LinkUp', 'LinkErrorRecovery', 'PortConfigurationTraining'].includes(port.physicalState ?? '') ||
  Boolean(port.bond ?? port.lid) ||
  routableGidsOf(port).length > 0 ||
  [port.counters.link_downed, port.counters.port_xmit_packets].some((count) => Number(count) > 0);
