import { tune } from '../../server/tune/tune.ts';
import { manualClock } from './clock.ts';
import { simulate } from './in-process.ts';

/** Tunes a simulated fleet, without gRPC or a store. */
export async function simulateTuning(
  scenario,
  { budgetSeconds = 1200, onProgress = (_progress) => {}, ...options } = {},
) {
  const agents = new Map();
  const { clock = manualClock() } = options;
  const wrapAgent = (agent, name) => agents.set(name, agent).get(name);
  const { spec } = await simulate(scenario, { ...options, clock, scope: 'probes', wrapAgent });
  const { signal } = new AbortController();
  return tune({ id: 'tuning', spec, budgetSeconds, agentOf: (node) => agents.get(node), clock, signal, onProgress });
}
