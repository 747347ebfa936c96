import { isPresent, majorityOf } from '../../../../shared/collections.ts';
import type { Finding } from '../../../../shared/finding.ts';
import { attemptsAt, eligibleIn, historyOf, LINK_DEADLINE_MS } from '../../kit/attempts.ts';
import { benchCodes, linkCodes } from '../../kit/codes.ts';
import { fabricCodes } from '../../kit/fabric-findings.ts';
import { type IpNetwork, interfacesOn, ipNetworksOf, tcpLimits } from '../../kit/ip-networks.ts';
import { type PairGroup, pairRoundsOf, pairTest } from '../../kit/pair-test.ts';
import { type Fault, profileCeiling, profileFloor, shortMetricOf } from '../../kit/readings.ts';
import { because, type Cause } from '../../model/cause.ts';
import { type Cohort, defineBenchmark } from '../../model/check.ts';
import { defineCodes, isClear, obstacleIn } from '../../model/outcome.ts';
import { isSamePart, namedPart } from '../../model/part.ts';
import type { Profile } from '../../model/profile.ts';
import { type IpTask, ipKind, PING, TCP, tcpRetransmitsOf } from './task.ts';

/** The network between the agents' own addresses, whose floor is `tcp.minGbps`. */
const AGENTS = 'agents';

const codes = defineCodes({
  'tcp.bandwidth': {
    meaning: 'TCP to or from the node is slow, with several partners that are fast with others',
    remedy: "Check the interface's speed and errors with ethtool, its cable and switch port, and any traffic shaping.",
  },
  'ip.latency': {
    meaning: 'Round trips to the node take too long',
    remedy: "Check its route, its deep idle states, and the interface's interrupt coalescing.",
  },
  'ip.mtu': {
    meaning: 'Small packets reach the node, and those of the full MTU do not',
    remedy: "Give its interface, and its port on the switch, the network's MTU.",
  },
  'ip.unreachable': {
    meaning: 'Transfers with the node fail or hang, while its partners work with others',
    remedy:
      'Check its route, and that its firewall lets the other nodes in: an open gRPC port proves nothing of other ports.',
  },
});

/** The networks that the profile sets a floor or a latency limit on. */
function measuredNetworksOf(profile: Profile): (Partial<IpNetwork> & { name: string; path: string })[] {
  const all = [
    { name: AGENTS, path: 'tcp', ...tcpLimits.of(profile) },
    ...ipNetworksOf(profile).map((each) => ({ ...each, path: `networks.${each.name}` })),
  ];
  return all.filter((network) => network.minGbps !== undefined || 'maxLatencyUs' in network);
}

/** One network after another, since they share the nodes' CPUs. */
function groupsOf(cohort: Cohort): PairGroup<IpTask>[] {
  const { profile } = cohort;
  return measuredNetworksOf(profile).map(({ name, path, minGbps, maxLatencyUs, mtuBytes, interface: pattern }) => {
    const attempts = attemptsAt(ipKind, cohort).filter(({ task }) => task.network === name);
    const history = historyOf(ipKind, attempts);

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
      ...profileFloor(profile, `${path}.minGbps`, TCP.figure, minGbps),
      ...profileCeiling(profile, `${path}.maxLatencyUs`, PING.figure, maxLatencyUs),
    ];
    const network = {
      name: name === AGENTS ? "the agents' network" : `the ${name} network`,
      part: namedPart(name),
      portOf: (node: string) => interfaceOf(node)?.name,
      obstacleOf,
    };
    const mtus = eligibleIn(cohort, 'ip', history.dropped).map((node) => interfaceOf(node)?.mtuBytes);
    const fullSizeBytes = mtuBytes ?? majorityOf(mtus.filter(isPresent));
    return {
      ...history,
      networks: [network],
      attempts,
      limitsOn: () => limits,
      taskFor: ({ pair }) => ({
        kind: 'ip',
        network: name,
        throughput: minGbps !== undefined,
        latency: maxLatencyUs !== undefined,
        mtuBytes: fullSizeBytes,
        members: pair.map((node) => ({ node, address: addressOf(node) })),
        deadlineMs: LINK_DEADLINE_MS,
      }),
    };
  });
}

function findingFor({ symptom, severity, details, readings }: Fault): Finding {
  if (symptom === 'slow')
    return codes.at(
      severity,
      shortMetricOf(readings)?.figure === PING.figure ? 'ip.latency' : 'tcp.bandwidth',
      details,
    );
  const isMtu = readings.some(({ measured }) => measured.trouble?.cause === 'mtu');
  return codes.at(severity, isMtu ? 'ip.mtu' : 'ip.unreachable', details);
}

export const ipLinks = defineBenchmark({
  ...pairTest({ id: 'ip', title: 'IP', task: ipKind, path: 'cable', noun: 'transfers', groupsOf, findingFor })
    .benchmark,
  summary: 'On each IP network that has limits, ping, a ping of the full MTU, and iperf3 each way meet them.',
  needs: [],
  dependsOn: ['gpu.idle'],
  limits: [tcpLimits],
  codes: [codes, linkCodes, benchCodes, fabricCodes],
  requiredBy: (profile) => measuredNetworksOf(profile).length > 0,
  setUpBy: (profile) => measuredNetworksOf(profile).flatMap(({ path }) => [`${path}.interface`, `${path}.mtuBytes`]),
  tools: () => ['ping', 'iperf3'],
  seconds: (cohort) => 9 * pairRoundsOf(cohort) * measuredNetworksOf(cohort.profile).length,
  retransmitsOf: tcpRetransmitsOf,
});
