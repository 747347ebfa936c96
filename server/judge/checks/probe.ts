import type { FactError, FactKind } from '../../../shared/facts/index.ts';
import type { Finding } from '../../../shared/finding.ts';
import { because } from '../../engine/model/cause.ts';
import { defineCheck, defineCodes, outcome, unmeasured } from '../check.ts';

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

export const probe = defineCheck({
  id: 'probe',
  summary: 'The agent answers. Every other check depends on this.',
  needs: [],
  dependsOn: [],
  limits: [],
  codes: [agentCodes],
  judge({ node, cohort }) {
    const result = cohort.probeOf(node)?.results[0];
    if (!result || result.interruption?.reason === 'cancelled') return [unmeasured(because('the node was not probed'))];
    return [
      outcome([result.interruption && agentCodes.error('agent.unreachable', { message: result.interruption.message })]),
    ];
  },
});
