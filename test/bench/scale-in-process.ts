// More agents than one machine has file descriptors for. They are plain objects in one process, and the server calls
// them over one pipe. They watch nothing, and their clock stands still, since a round takes that process minutes.

import type { ChildProcess } from 'node:child_process';
import { createAgent } from '../../agent/agent.ts';
import { defaultAgentConfig } from '../../agent/config.ts';
import { createSimFabric } from '../../sim/fabric.ts';
import { createSimHost } from '../../sim/host.ts';
import { machineOf } from '../../sim/machine.ts';
import { nodeNumbers, type Scenario } from '../../sim/scenario.ts';
import { manualClock } from '../support/clock.ts';
import { lifelike } from './scale-fleet.ts';

const METHODS = ['probe', 'acquireLease', 'renewLease', 'releaseLease', 'preparePeer', 'runPeer', 'cancelPeer'];

export function serveAgents(scenario: Scenario): void {
  const [fabric, clock] = [createSimFabric(scenario), manualClock()];
  const agents = new Map(
    nodeNumbers(scenario).map((number) => {
      const machine = machineOf(scenario, number);
      const host = lifelike(createSimHost(machine, fabric, clock));
      const agent = createAgent({ name: machine.name, host, config: defaultAgentConfig() });
      agent.setAddress(machine.address);
      return [machine.name, agent];
    }),
  );
  process.on('message', async ({ id, node, method, request }) =>
    process.send({ id, value: await agents.get(node)[method](request, () => {}) }),
  );
}

export function diallerOver(child: ChildProcess) {
  const waiting = new Map();
  let calls = 0;
  child.on('message', ({ id, value }) => {
    waiting.get(id)(value);
    waiting.delete(id);
  });
  const call = (node: string, method: string) => (request) =>
    new Promise((resolve) => {
      waiting.set(++calls, resolve);
      child.send({ id: calls, node, method, request });
    });
  return (node: string) => ({
    ...Object.fromEntries(METHODS.map((method) => [method, call(node, method)])),
    watch: () => new Promise(() => {}),
    setGate: async () => {},
    isConnected: () => true,
    close() {},
  });
}
