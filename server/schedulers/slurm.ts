import { AgentError } from '../../shared/agent-api.ts';
import type { Fleet } from '../fleet/fleet.ts';
import { Refusal } from '../refusal.ts';
import type { Scheduler } from '../runs/drains.ts';

/** Each node's agent speaks to Slurm for it, so the server needs no part of Slurm. */
export const createSlurm = (fleet: Fleet): Scheduler => ({
  name: 'Slurm',
  isBusy: (node) => !fleet.presence.isIdle(node),

  async hold(node, run) {
    try {
      return (await fleet.agentOf(node).drain({ run })).idle ? 'idle' : 'busy';
    } catch (error) {
      throw error instanceof AgentError && error.reason === 'invalid' ? new Refusal(422, error.message) : error;
    }
  },

  giveBack: (node, run, denial) => fleet.agentOf(node).undrain({ run, denial: denial ?? '' }),
  giveBackByHand: (node) => `scontrol update NodeName=${node} State=UNDRAIN`,
});
