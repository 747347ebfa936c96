import { agentCodes } from '../kit/codes.ts';
import { because } from '../model/cause.ts';
import { defineCheck } from '../model/check.ts';
import { outcome, unmeasured } from '../model/outcome.ts';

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
