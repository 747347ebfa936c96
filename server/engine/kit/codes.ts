import type { FactError, FactKind } from '../../../shared/facts/index.ts';
import type { Finding } from '../../../shared/finding.ts';
import { defineCodes } from '../model/outcome.ts';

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
  'test.unsettled': {
    meaning: 'Something went wrong, but it could not be confirmed or put down to one node',
    remedy: 'Run again, together with two nodes that have passed.',
  },
  'test.unsteady': {
    meaning: 'It passed, but only after some bad attempts',
    remedy: 'Watch for a repeat, which would point to a marginal part.',
  },
});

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
    meaning: "The saved run does not show what the profile's floors are about, or its data was not checked",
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
