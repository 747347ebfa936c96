import type { FactError, FactKind } from '../../../shared/facts/index.ts';
import type { RdmaPort } from '../../../shared/facts/rdma.ts';
import type { Finding, Severity } from '../../../shared/finding.ts';
import type { Cohort } from '../model/check.ts';
import { defineCodes, type FindingDetails } from '../model/outcome.ts';
import { isProvisional, limitAt, type Profile } from '../model/profile.ts';

// The finding codes that any check may give.

export const agentCodes = defineCodes({
  'agent.unreachable': {
    meaning: "The server could not reach the node's agent",
    remedy: 'Start the agent on the node, and check that the server can connect to its port.',
  },
  'agent.busy': {
    meaning: 'Another run, or `gpugate check`, has the node',
    remedy: 'Run again when that has ended.',
  },
  'probe.failed': {
    meaning: 'A tool is missing, a file cannot be read, or the output makes no sense',
    remedy: 'Install the tool or grant the access that the message names. The agent normally runs as root.',
  },
});

export const noSuchProbe = (kind: FactKind): string => `the agent has no ${kind} probe; upgrade it`;

/** For a value that the profile asks about and that the node does not give. */
export const unreadable = (what: string): Finding =>
  agentCodes.error('probe.failed', { message: `${what} cannot be read` });

export function probeFailure(kind: FactKind, error: FactError | undefined): Finding {
  return agentCodes.error('probe.failed', { message: error?.message ?? noSuchProbe(kind) });
}

export const benchCodes = defineCodes({
  'test.marginal': {
    meaning: 'A port runs so near its limit that the readings cannot put it on either side',
    remedy:
      'Compare it with its neighbours. If they are well above it, check its cable and adapter; if not, the limit.',
  },
  'test.unsettled': {
    meaning: 'Something went wrong, but it could not be confirmed or put down to one node',
    remedy: 'Run again, together with two nodes that have passed.',
  },
  'trend.sinking': {
    meaning: "A part's rate has fallen over its last runs, while those of the other nodes have not. It only warns",
    remedy:
      'Before it fails: for a port, clean or replace the cable and its transceivers; for a GPU, check its cooling.',
  },
  'test.unsteady': {
    meaning: 'It passed, but only after some bad attempts',
    remedy: 'Watch for a repeat, which would point to a marginal part.',
  },
});

export const sharedCodes = defineCodes({
  'profile.mismatch': {
    meaning: 'Every node differs from the profile in the same way, so the profile is for another machine',
    remedy:
      'If that is how the nodes were ordered, name another profile, or none. If not, check the delivery against the order.',
  },
  'profile.unjudged': {
    meaning:
      'The profile states a limit, and the node shows nothing to hold against it. It only warns where the limit is provisional, or is for hardware or a tool that the node need not have',
    remedy: 'Make the value readable. If these nodes cannot show it, set the limit to null, or list it as provisional.',
  },
});

/** For a limit with nothing to judge, if the profile states it. A provisional one counts a step less. */
export function unjudged(
  profile: Profile,
  path: string,
  why: string,
  severity: 'error' | 'warn' = 'error',
): Finding | null {
  const isFirm = !isProvisional(profile, path);
  if (limitAt(profile, path) === undefined || (!isFirm && severity === 'warn')) return null;
  return sharedCodes.at(isFirm ? severity : 'warn', 'profile.unjudged', {
    message: `${path} cannot be judged: ${why}`,
  });
}

/** For what a whole site may have got wrong: with no other node to compare, it fails none. */
export const setUpSeverity = ({ nodes }: Cohort): Severity => (nodes.length > 1 ? 'fail' : 'error');

export const savedCodes = defineCodes({
  'saved.failed': {
    meaning: 'The saved run ended in an error',
    remedy:
      'Mend the cause that the message quotes, and run it again. With NCCL, the rank that logs an error is often not the cause.',
  },
  'saved.cut-off': {
    meaning: 'The saved output stops short: the run hung, was killed, or was not copied whole',
    remedy: 'Ask for the whole output.',
  },
  'saved.slow': {
    meaning: "A saved figure misses the profile's limit",
    remedy: 'Run `gpugate run` on those nodes, to find the part at fault.',
  },
  'saved.unjudged': {
    meaning:
      "Part of the file was not understood, it does not show what the profile's floors are about, or its data was not checked",
    remedy: 'Ask for a run of the size and shape that the message names.',
  },
  'saved.warning': { meaning: 'The tool itself warned of something', remedy: 'Read the warning in the file.' },
});

/** The finding for a run that did not end well. */
export function statusFinding(
  subject: string,
  status: 'ok' | 'failed' | 'truncated',
  error: string | null | undefined,
) {
  if (status === 'ok') return null;
  return status === 'failed'
    ? savedCodes.fail('saved.failed', { message: `${subject} failed${error ? `: ${error}` : ''}` })
    : savedCodes.error('saved.cut-off', { message: `${subject} stops before its end` });
}

export const linkCodes = defineCodes({
  'peer.failed': {
    meaning: 'ping, iperf3 or perftest is missing, or had trouble of its own, so nothing was measured',
    remedy: 'Install the tool, or mend the cause, that the message names, and run again.',
  },
});

export const portCodes = defineCodes({
  'rdma.port-down': {
    meaning: 'A fabric port has no link, or lost it during a run. In a run, an error where many on its leaf did',
    remedy: "Reseat or replace the cable and its transceivers, and check that the switch's port is enabled.",
  },
  'rdma.subnet-manager': {
    meaning:
      'A port has a link, but no subnet manager has configured it. An error, not a failure, if no port of the node is',
    remedy:
      'Start a subnet manager: opensm on one node, or the one in the switch. If one is running, read its log for this port.',
  },
  'rdma.rate': {
    meaning: 'A link came up below its line rate',
    remedy: "Reseat or replace the cable, and check the speed set on the switch's port.",
    ifShared: 'profile',
  },
  'rdma.link-layer': {
    meaning: 'A port runs InfiniBand where Ethernet is wanted, or the reverse',
    remedy: "Set the adapter's LINK_TYPE with mlxconfig, and reboot.",
    ifShared: 'profile',
  },
  'rdma.bond-member': {
    meaning: 'A member of a bond is down, slow or outside the aggregator, or lost its link during a run',
    remedy: "Reseat or replace that member's cable, and check its port's speed and LACP on the switch.",
  },
  'rdma.bond-idle': {
    meaning: 'A member of a bond is up, but sent next to nothing during the benchmarks',
    remedy:
      "Check that the bond's xmit_hash_policy is layer3+4, the adapter's LAG mode, and NCCL_IB_QPS_PER_CONNECTION.",
    ifShared: 'set-up',
  },
  'fabric.down': {
    meaning:
      'Every port of one rail behind a leaf, or on three or more nodes in a row, is inactive or has lost a member of its bond',
    remedy: "Check that switch's power and configuration, and on InfiniBand the subnet manager.",
  },
});

/** Worded alike by the probes and under load, so that a port that both have seen is one finding. */
export const inactiveDetails = ({ name: part, state, physicalState }: RdmaPort, rail: number): FindingDetails => ({
  part,
  rail,
  observed: state ?? undefined,
  expected: 'ACTIVE',
  message: `${part} is ${state} (${physicalState ?? 'physical state unknown'})`,
});

/** A remedy: the profile that would settle a doubt. */
export const asProfile = (base: string, line: string): string =>
  `Save these lines as site.yaml, correct them, and run with --profile site.yaml:\nname: site\nextends: ${base}\n${line}`;

export const loadCodes = defineCodes({
  'rdma.port-errors': {
    meaning: 'Between runs, a fabric port dropped its link or counted errors. It warns for an hour',
    remedy: 'If it comes back, clean or replace the cable, and check the switch port.',
  },
  'rdma.flapping': {
    meaning: "Between runs, a fabric port dropped its link three times within an hour, and its neighbours' did not",
    remedy: 'Clean or replace the cable, check the switch port, and retest.',
  },
  'load.ecc': {
    meaning: 'A GPU had an uncorrectable memory error, or a flood of corrected ones, during the benchmarks',
    remedy: 'Reboot and retest. If it happens again, have the GPU replaced.',
  },
  'load.gpu-lost': {
    meaning: 'A GPU was lost during the benchmarks',
    remedy: 'Power-cycle the node and retest. If it happens again, have its power, cooling and seating checked.',
  },
  'load.gpu-link': {
    meaning:
      "A GPU's NVLinks counted errors, or its PCIe link many replays, during the benchmarks. It fails if many come at two readings, one of them in a burn-in",
    remedy: 'Retest. If they rise again, have the GPU reseated.',
  },
  'load.port-errors': {
    meaning:
      'A port dropped its link or counted errors during the benchmarks. An error, not a failure, where many on its leaf did. Damaged packets and recoveries only warn',
    remedy:
      'Likely the cable: clean or replace it, and its transceivers. If many ports are affected, check their switch.',
  },
  'load.roce': {
    meaning:
      'A RoCE port retransmitted, discarded packets or counted a pause storm during the benchmarks. Any hop may be the cause, so it only warns',
    remedy: 'Check PFC and ECN on the adapter and on every switch of the path, and the cable.',
  },
});
