import { isPresent, majorityOf } from '../../../shared/collections.ts';
import type { Finding } from '../../../shared/finding.ts';
import { because, type Cause } from '../../engine/model/cause.ts';
import { isSamePart, namedPart } from '../../engine/model/part.ts';
import { tcpLimits } from '../../profiles/link-limits.ts';
import { interfacesOn, type Network, networksOf } from '../../profiles/networks.ts';
import type { Profile } from '../../profiles/profile.ts';
import { createLane, type Lane } from '../bench/lane.ts';
import { profileCeiling, profileFloor, readingOf } from '../bench/readings.ts';
import { type Cohort, isClear, obstacleIn } from '../check.ts';
import type { Attempt, IpTask } from '../evidence.ts';
import { linkHistoryOf } from './measurement.ts';

/** The network between the agents' own addresses, whose floor is `tcp.minGbps`. */
const AGENTS = 'agents';

export interface IpLane extends Lane {
  attempts: Attempt[];
  dropped: Map<string, Finding>;
  task: Pick<IpTask, 'network' | 'throughput' | 'latency' | 'mtuBytes'>;
  addressOf(node: string): string | null;
}

/** The networks that the profile sets a floor or a latency limit on. */
export function measuredNetworksOf(profile: Profile): (Partial<Network> & { name: string; path: string })[] {
  const all = [
    { name: AGENTS, path: 'tcp', ...tcpLimits.of(profile) },
    ...networksOf(profile).map((each) => ({ ...each, path: `networks.${each.name}` })),
  ];
  return all.filter((network) => network.minGbps !== undefined || 'maxLatencyUs' in network);
}

export function ipLanesOf(cohort: Cohort): IpLane[] {
  const { profile } = cohort;
  return measuredNetworksOf(profile).map(({ name, path, minGbps, maxLatencyUs, mtuBytes, interface: pattern }) => {
    const attempts = cohort.attempts.filter(({ task }) => task.kind === 'ip' && task.network === name);
    const { usable, dropped } = linkHistoryOf(attempts);

    function interfaceOf(node: string) {
      const { interfaces, host } = cohort.factsOf(node);
      if (!interfaces?.value) return undefined;
      if (pattern) return interfacesOn({ interface: pattern }, interfaces.value)[0];
      return interfaces.value.interfaces.find(({ addresses }) =>
        addresses.some(({ address }) => address === host?.value?.address),
      );
    }
    const addressOf = (node: string) =>
      (pattern && interfaceOf(node)?.addresses.find(({ scope }) => scope !== 'link')?.address) || null;
    function obstacleOf(node: string): Cause | null {
      const spoilt = cohort
        .outcomesOf(node, 'networks')
        .find((each) => !isClear(each) && (each.part.kind === 'node' || isSamePart(each.part, namedPart(name))));
      if (pattern && spoilt) return obstacleIn(spoilt);
      return pattern && !addressOf(node) ? because(`${pattern} has no address`) : null;
    }

    // TCP follows the CPUs' load too closely to compare nodes by, so only the profile's limits hold.
    const limits = [
      ...profileFloor(profile, `${path}.minGbps`, 'tcp', minGbps),
      ...profileCeiling(profile, `${path}.maxLatencyUs`, 'ping', maxLatencyUs),
    ];
    const site = {
      name: name === AGENTS ? "the agents' network" : `the ${name} network`,
      part: namedPart(name),
      portOf: (node: string) => interfaceOf(node)?.name,
      obstacleOf,
    };
    const eligible = cohort.nodes.filter((node) => !dropped.has(node) && !cohort.obstacleTo(node, 'ip'));
    const usualMtu = majorityOf(eligible.map((node) => interfaceOf(node)?.mtuBytes).filter(isPresent));
    return {
      ...createLane(
        cohort,
        site,
        eligible,
        usable.map((each) => readingOf(each, limits)),
      ),
      attempts,
      dropped,
      addressOf,
      task: {
        network: name,
        throughput: minGbps !== undefined,
        latency: maxLatencyUs !== undefined,
        mtuBytes: mtuBytes ?? usualMtu,
      },
    };
  });
}
